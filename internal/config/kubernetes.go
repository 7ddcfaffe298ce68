package config

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

func isNamespace(name string) bool  { return len(validation.IsDNS1123Label(name)) == 0 }
func isObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

func (c *checker) nodeName(v variable) string {
	name := strings.ToLower(v.text)
	if v.isSet() && !isObjectName(name) {
		c.expect(v, "the name of a Kubernetes node")
	}
	return name
}

func (c *checker) lease(v variable) (namespace, name string) {
	namespace, name, _ = strings.Cut(strings.ToLower(v.text), "/")
	namespace, name = strings.TrimSpace(namespace), strings.TrimSpace(name)
	if v.isSet() && (!isNamespace(namespace) || !isObjectName(name)) {
		c.expect(v, "a Lease's namespace/name, such as logging/slowlog-shipper")
	}
	return namespace, name
}

func (c *checker) pods(v instanceVariables, instance *Instance) {
	instance.PodSelector = v.PodSelector.text
	if _, err := labels.Parse(instance.PodSelector); err != nil {
		c.expect(v.PodSelector, "a label selector such as app=redis,tier in (cache,queues)")
	}
	instance.PodNamespace = strings.ToLower(v.PodNamespace.text)
	if !v.PodNamespace.isSet() {
		c.refuse(v.PodNamespace, "it is required with %s", v.PodSelector.name)
	} else if !isNamespace(instance.PodNamespace) {
		c.expect(v.PodNamespace, "the name of one namespace")
	}
	if instance.Mode != "auto" && instance.Mode != "single" && v.Mode.own == v.PodSelector.own {
		c.warn(v.Mode, "it has no effect with %s: each pod is read as one server", v.PodSelector.name)
	}
}
