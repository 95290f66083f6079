# SPDX-License-Identifier: GPL-2.0
# Example rules for what `ibtrsctl metrics` reports.
groups:
  - name: ibtrs
    rules:
      - alert: IbnbdDiskFailing
        expr: ibnbd_device_state{state=~"failed|unreachable"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.session }}/{{ $labels.export }} fails its I/O"

      - alert: IbnbdDiskWaiting
        expr: ibnbd_device_state{state="waiting"} == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.session }}/{{ $labels.export }} waits for its server"

      - alert: IbnbdDiskGone
        expr: >-
          max by (instance, session, export) (max_over_time(ibnbd_device_size_bytes[1h]))
          unless on (instance, session, export) ibnbd_device_size_bytes
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.session }}/{{ $labels.export }} is no longer mapped"

      - alert: IbtrsPathDown
        expr: ibtrs_path_up{side="client"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "path {{ $labels.path }} of {{ $labels.session }} is down"

      - alert: IbtrsPathFlapping
        expr: increase(ibtrs_path_reconnects_total{result="succeeded"}[15m]) > 5
        labels:
          severity: warning
        annotations:
          summary: "path {{ $labels.path }} of {{ $labels.session }} keeps reconnecting"

      - alert: IbtrsProtocolErrors
        expr: increase(ibtrs_path_transport_total{name="protocol_errors"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "the peer of {{ $labels.session }} breaks the protocol"

      - alert: IbtrsRdsPeerConnecting
        expr: ibtrs_rds_peer_state{state="connecting"} == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "RDS cannot reach {{ $labels.peer }} from {{ $labels.local }}"

      - alert: IbtrsMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*ibtrs.prom"} > 300
        labels:
          severity: warning
        annotations:
          summary: "ibtrs-metrics.timer has stopped, so the other alerts are blind"
