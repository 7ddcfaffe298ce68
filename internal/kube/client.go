// Package kube decides which servers this process polls in Kubernetes: the pods on its node,
// and the shared instances while it holds a Lease.
package kube

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// requestTimeout bounds a request for one object.
const requestTimeout = 5 * time.Second

// Client reaches one API server. It has the two API groups that we use, because the whole
// clientset would link the code of every other.
type Client struct {
	core         coreclient.CoreV1Interface
	coordination coordinationclient.CoordinationV1Interface
}

// NewClient prepares a client for the cluster that KUBECONFIG names, or else for the one that we
// run in. It sends no request. ~/.kube/config is never read unasked: its cluster may be any.
func NewClient(userAgent string, log *slog.Logger) (*Client, error) {
	routeKlog(log)
	config, err := loadConfig(os.Getenv("KUBECONFIG"))
	if err != nil {
		return nil, err
	}
	config.UserAgent = userAgent
	return newClient(config)
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		switch {
		case errors.Is(err, rest.ErrNotInCluster):
			return nil, errors.New("a pod selector or SLOWLOG_LEASE needs Kubernetes: run in a pod, or set KUBECONFIG")
		case err != nil:
			return nil, fmt.Errorf("reading the pod's service account (is automountServiceAccountToken off?): %w", err)
		}
		return config, nil
	}
	rules := clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(kubeconfig)}
	merged, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("reading KUBECONFIG: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*merged, nil).ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, fmt.Errorf("KUBECONFIG names no cluster: %q is missing or has no current context", kubeconfig)
	case err != nil:
		return nil, fmt.Errorf("reading KUBECONFIG: %w", err)
	}
	return config, nil
}

func newClient(config *rest.Config) (*Client, error) {
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("preparing the Kubernetes client: %w", err)
	}
	core, coreErr := coreclient.NewForConfigAndClient(config, transport)
	coordination, coordinationErr := coordinationclient.NewForConfigAndClient(config, transport)
	if err := errors.Join(coreErr, coordinationErr); err != nil {
		return nil, fmt.Errorf("preparing the Kubernetes client: %w", err)
	}
	return &Client{core: core, coordination: coordination}, nil
}
