package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"slowlog-shipper/internal/queue"
)

var (
	queueBytes   = instanceDesc("queue_bytes", "Compressed size of the records that wait for the sink.")
	queueRecords = instanceDesc("queue_records", "Records that wait for the sink, gaps left out.")
	queueAge     = instanceDesc("queue_oldest_age_seconds", "How long the oldest record or gap has waited, or 0.")
)

func instanceDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, []string{instanceLabel}, nil)
}

// WatchQueue reports the backlog of these instances, and of any other that still has records queued.
func (m *Metrics) WatchQueue(instances []string, backlogs func() map[queue.Lane]queue.Backlog) {
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		type total struct{ bytes, records, age float64 }
		totals := map[string]total{}
		for _, instance := range instances {
			totals[instance] = total{}
		}
		for lane, backlog := range backlogs() {
			t := totals[lane.Instance]
			totals[lane.Instance] = total{
				t.bytes + float64(backlog.Bytes), t.records + float64(backlog.Records), max(t.age, time.Since(backlog.Since).Seconds()),
			}
		}
		for instance, t := range totals {
			out <- prometheus.MustNewConstMetric(queueBytes, prometheus.GaugeValue, t.bytes, instance)
			out <- prometheus.MustNewConstMetric(queueRecords, prometheus.GaugeValue, t.records, instance)
			out <- prometheus.MustNewConstMetric(queueAge, prometheus.GaugeValue, t.age, instance)
		}
	}))
}
