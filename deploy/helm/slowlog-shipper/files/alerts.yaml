# Prometheus rules. The chart's PrometheusRule holds these, and Prometheus can load the file as it is.
groups:
  - name: slowlog-shipper
    rules:
      - alert: SlowlogShipperBlind
        expr: slowlog_shipper_server_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The slow log of {{ $labels.server }} ({{ $labels.redis_instance }}) cannot be read.
          description: The daemon's log says why. Entries that leave the slow log meanwhile become a gap.
      - alert: SlowlogShipperNoServers
        expr: sum by (job, redis_instance) (slowlog_shipper_servers) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No server was found for {{ $labels.redis_instance }}.
          description: Check the instance's URL or pod selector.
      - alert: SlowlogShipperNoLeaseHolder
        expr: sum by (job) (slowlog_shipper_lease_held) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No daemon is polling the shared instances.
          description: Check that the daemons can reach the API server and may update their Lease.
      - alert: SlowlogShipperStateUnwritable
        expr: slowlog_shipper_state_writable == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The state directory cannot be written, so no new entry is shipped.
          description: Make room on its disk, or lower SLOWLOG_QUEUE_SIZE.
      # A restart or a handover is routine, and says only that entries may be missing.
      - alert: SlowlogShipperMissingEntries
        expr: |
          increase(slowlog_shipper_gaps_total{reason=~"overrun|unreadable|queue_full|state_lost"}[10m]) > 0
          or (slowlog_shipper_gaps_total{reason=~"overrun|unreadable|queue_full|state_lost"} > 0
              unless slowlog_shipper_gaps_total offset 10m)
        labels:
          severity: warning
        annotations:
          summary: Slow commands of {{ $labels.redis_instance }} are missing ({{ $labels.reason }}).
          description: Search for event.action:gap to see which. For an overrun, raise slowlog-max-len.
      - alert: SlowlogShipperBacklogOld
        expr: slowlog_shipper_queue_oldest_age_seconds > 300
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Records of {{ $labels.redis_instance }} have waited more than 5 minutes for the sink.
          description: The daemon's log has the sink's answer. Once the queue is full, its oldest records give way.
      - alert: SlowlogShipperRecordsRejected
        expr: |
          increase(slowlog_shipper_records_rejected_total[10m]) > 0
          or (slowlog_shipper_records_rejected_total > 0 unless slowlog_shipper_records_rejected_total offset 10m)
        labels:
          severity: warning
        annotations:
          summary: The sink refused records of {{ $labels.redis_instance }} for good.
          description: The daemon's log has each record and the reason, most often a conflict with the index's mapping.
