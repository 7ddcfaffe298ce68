package kube

import (
	"bytes"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// The ConfigMap's keys. Holders of different releases meet in a rollout, so these never change.
const (
	checkpointKey = "checkpoint"
	writerKey     = "writer"
)

var errDeposed = errors.New("the Lease has another holder")

// checkpoints is the ConfigMap named like the Lease, for one term and one goroutine at a time.
//
// A deposed holder cannot overwrite its successor: each write names the version that it replaces,
// a version is adopted only if the Lease is still ours after reading it, and a successor's first
// act is to make a new version.
type checkpoints struct {
	api   coreclient.ConfigMapInterface
	lease lease
	// claimed is the version that we wrote last, or nil if that is not known to be the newest.
	claimed *corev1.ConfigMap
}

// claim shuts earlier holders out, and returns what they left. If only the write fails, it
// returns that along with the error.
func (c *checkpoints) claim(ctx context.Context) ([]byte, error) {
	object, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	return object.BinaryData[checkpointKey], c.write(ctx, object)
}

// save stores checkpoint, unless it is empty or stored already.
func (c *checkpoints) save(ctx context.Context, checkpoint []byte) error {
	if len(checkpoint) == 0 {
		return nil
	}
	replace := func(object *corev1.ConfigMap) error {
		object.BinaryData = map[string][]byte{checkpointKey: checkpoint}
		return c.write(ctx, object)
	}
	if c.claimed != nil {
		if bytes.Equal(c.claimed.BinaryData[checkpointKey], checkpoint) {
			return nil
		}
		if err := replace(c.claimed); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	object, err := c.read(ctx)
	if err != nil {
		return err
	}
	return replace(object)
}

// read gives the newest version, or an object without one if there is none.
func (c *checkpoints) read(ctx context.Context) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object, err := c.api.Get(ctx, c.lease.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		object = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: c.lease.name}}
	} else if err != nil {
		return nil, err
	}
	current, err := c.lease.get(ctx)
	if err != nil {
		return nil, err
	}
	if !c.lease.ours(current) {
		return nil, errDeposed
	}
	return object, nil
}

func (c *checkpoints) write(ctx context.Context, object *corev1.ConfigMap) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if object.Data == nil {
		object.Data = map[string]string{}
	}
	object.Data[writerKey] = c.lease.identity
	if object.ResourceVersion == "" {
		c.claimed, err = c.api.Create(ctx, object, metav1.CreateOptions{})
	} else {
		c.claimed, err = c.api.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		c.claimed = nil
	}
	return err
}
