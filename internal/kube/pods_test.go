package kube

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slowlog-shipper/internal/discover"
	"slowlog-shipper/poller"
)

func serverAt(address string) discover.Server {
	return discover.Server{Options: poller.Options{Address: address}}
}

func describe(servers []discover.Server) []string {
	lines := []string{}
	for _, s := range servers {
		lines = append(lines, fmt.Sprintf("%s %s/%s on %s", s.Address, s.Namespace, s.Pod, s.Node))
	}
	return lines
}

func TestAPodIsAServerWhileItHasItsIP(t *testing.T) {
	pod := func(name, ip string, phase corev1.PodPhase, created int64) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, CreationTimestamp: metav1.Unix(created, 0)},
			Spec:       corev1.PodSpec{NodeName: "n"},
			Status:     corev1.PodStatus{PodIP: ip, Phase: phase},
		}
	}
	terminating := pod("terminating", "10.0.0.2", corev1.PodRunning, 1)
	terminating.DeletionTimestamp = new(metav1.Now())
	source := Pods{query: PodQuery{Port: 6380, At: serverAt}}
	got := describe(source.servers([]*corev1.Pod{
		pod("ipv6", "fd00::1", corev1.PodRunning, 1),
		pod("no-ip", "", corev1.PodPending, 1),
		pod("starting", "10.0.0.1", corev1.PodPending, 1),
		terminating,
		pod("evicted", "10.0.0.3", corev1.PodFailed, 1),
		pod("finished", "10.0.0.4", corev1.PodSucceeded, 1),
		pod("a-replaced", "10.0.0.5", corev1.PodRunning, 1),
		pod("replacement", "10.0.0.5", corev1.PodRunning, 2),
	}))
	want := []string{
		"10.0.0.1:6380 ns/starting on n",
		"10.0.0.2:6380 ns/terminating on n",
		"10.0.0.5:6380 ns/replacement on n",
		"[fd00::1]:6380 ns/ipv6 on n",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAQueryThatIsBadOrMatchesEverythingIsRefused(t *testing.T) {
	for _, query := range []PodQuery{{Namespace: "ns", Selector: "app in ("}, {Namespace: "ns", Selector: " "}, {Selector: "app=redis"}} {
		if _, err := new(Client).Pods(query, nil); err == nil {
			t.Errorf("%+v was accepted", query)
		}
	}
}
