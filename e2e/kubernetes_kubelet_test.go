//go:build servers

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"slowlog-shipper/internal/testserver"
)

// sandbox stands in for the kubelet's part in starting a container: its variables and its volumes.
type sandbox struct {
	pod corev1.Pod
	// root holds the volumes, each at its mount path.
	root string
}

// newSandbox fills the pod's volumes. Secret gives the content of a Secret's key.
func newSandbox(t *testing.T, pod corev1.Pod, secret func(name, key string) []byte) sandbox {
	t.Helper()
	s := sandbox{pod: pod, root: t.TempDir()}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		dir := filepath.Join(s.root, mount.MountPath)
		mustSucceed(t, os.MkdirAll(dir, 0o700))
		for _, volume := range pod.Spec.Volumes {
			if volume.Name != mount.Name || volume.Projected == nil {
				continue
			}
			for _, source := range volume.Projected.Sources {
				if source.Secret == nil {
					continue
				}
				for _, item := range source.Secret.Items {
					mustSucceed(t, os.WriteFile(filepath.Join(dir, item.Path), secret(source.Secret.Name, item.Key), 0o600))
				}
			}
		}
	}
	return s
}

var variableReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// podEnvironment is what the container sees: $(NAME) is an earlier variable's value, and $$ is $.
func podEnvironment(t *testing.T, pod corev1.Pod) map[string]string {
	t.Helper()
	fields := map[string]string{"spec.nodeName": pod.Spec.NodeName, "status.hostIP": pod.Status.HostIP}
	environment := map[string]string{}
	for _, variable := range pod.Spec.Containers[0].Env {
		if _, twice := environment[variable.Name]; twice {
			t.Errorf("%s is set twice, which server-side apply refuses", variable.Name)
		}
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef != nil {
			environment[variable.Name] = fields[variable.ValueFrom.FieldRef.FieldPath]
			continue
		}
		environment[variable.Name] = variableReference.ReplaceAllStringFunc(variable.Value, func(reference string) string {
			if reference == "$$" {
				return "$"
			}
			if value, defined := environment[reference[2:len(reference)-1]]; defined {
				return value
			}
			return reference
		})
	}
	return environment
}

// start runs the daemon with the pod's environment, and returns when it is ready. Since it has no
// file system or network of its own, paths move under root and the listener to a free port.
func (s sandbox) start(t *testing.T, kubeconfig string) *daemon {
	t.Helper()
	container := s.pod.Spec.Containers[0]
	environment := podEnvironment(t, s.pod)
	if want := fmt.Sprint(":", container.Ports[0].ContainerPort); environment["SLOWLOG_LISTEN"] != want {
		t.Fatalf("the daemon listens on %q, and the probes ask %q", environment["SLOWLOG_LISTEN"], want)
	}
	listen := fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	environment["SLOWLOG_LISTEN"], environment["KUBECONFIG"] = listen, kubeconfig
	cmd := command(nil, container.Args...)
	for name, value := range environment {
		for _, mount := range container.VolumeMounts {
			if strings.HasPrefix(value, mount.MountPath) {
				value = filepath.Join(s.root, value)
			}
		}
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	d := startCommand(t, cmd)
	d.listen = listen
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		testserver.Eventually(t, func() error {
			if !d.Running() {
				t.Fatal("the daemon exited")
			}
			_, err := d.get(probe.HTTPGet.Path)
			return err
		})
	}
	return d
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
