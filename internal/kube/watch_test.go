//go:build servers

package kube

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slowlog-shipper/internal/discover"
	"slowlog-shipper/internal/testserver"
)

func testPodsAreFollowed(t *testing.T, c cluster) {
	for _, namespace := range []string{"cache", "other"} {
		c.Kubectl(t, "create", "namespace", namespace)
		c.Kubectl(t, "-n", namespace, "create", "serviceaccount", "default")
	}
	add := func(namespace, name, app, node, ip string) {
		pods := c.admin.core.Pods(namespace)
		pod, err := pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": app}},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "redis", Image: "redis"}}},
		}, metav1.CreateOptions{})
		check(t, err)
		pod.Status.PodIP = ip
		_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
		check(t, err)
	}
	add("cache", "first", "redis", "here", "127.0.0.1")
	add("cache", "far", "redis", "there", "127.0.0.2")
	add("cache", "web", "web", "here", "127.0.0.3")
	add("other", "stranger", "redis", "here", "127.0.0.4")
	const first, far, second = "127.0.0.1:1 cache/first on here", "127.0.0.2:1 cache/far on there", "127.0.0.5:1 cache/second on here"

	query := PodQuery{Namespace: "cache", Selector: "app in (redis)", Port: 1, At: serverAt}
	everywhere, err := c.admin.Pods(query, nil)
	check(t, err)
	listed, err := everywhere.List(t.Context())
	if check(t, err); !slices.Equal(describe(listed), []string{first, far}) {
		t.Errorf("without a node, got %q", describe(listed))
	}

	var log testserver.Output
	proxy := testserver.StartTCPProxy(t, c.Address)
	query.Node = "here"
	source, err := c.clientAt(t, proxy.Address).Pods(query, slog.New(slog.NewTextHandler(&log, nil)))
	check(t, err)
	var latest atomic.Value
	found := func() []string { servers, _ := latest.Load().([]string); return servers }
	ctx, stop := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	watching.Go(func() { source.Watch(ctx, func(servers []discover.Server) { latest.Store(describe(servers)) }) })
	defer watching.Wait()
	defer stop()

	await(t, []string{first}, found)
	add("cache", "second", "redis", "here", "127.0.0.5")
	await(t, []string{first, second}, found)

	proxy.Set(testserver.Down)
	await(t, []string{"level=WARN"}, func() []string { return levelsIn(log.String()) })
	check(t, c.admin.core.Pods("cache").Delete(t.Context(), "first", *metav1.NewDeleteOptions(0)))
	await(t, []string{first, second}, found)
	proxy.Set(testserver.NoFault)
	await(t, []string{second}, found)
	await(t, []string{"level=WARN", "level=INFO"}, func() []string { return levelsIn(log.String()) })

	c.Kubectl(t, "-n", "cache", "label", "pod", "second", "app-")
	await(t, []string{}, found)
}
