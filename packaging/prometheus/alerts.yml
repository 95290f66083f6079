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

      - alert: IbnbdDiskFault
        expr: ibnbd_device_fault == 1
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.session }}/{{ $labels.export }} has a fault: {{ $labels.cause }}"

      - alert: IbnbdDiskGone
        expr: >-
          max by (instance, session, export) (max_over_time(ibnbd_device_size_bytes[1h]))
          unless on (instance, session, export) ibnbd_device_size_bytes
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.session }}/{{ $labels.export }} is no longer mapped"

      - alert: IbnbdExportFault
        expr: ibnbd_export_fault == 1
        labels:
          severity: critical
        annotations:
          summary: "export {{ $labels.export }} has a fault: {{ $labels.cause }}"

      - alert: IbnbdExportErrors
        expr: increase(ibnbd_export_errors_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "the disk of export {{ $labels.export }} fails I/O: {{ $labels.kind }}"

      - alert: IbnbdPoolFilling
        expr: ibnbd_pool_used_bytes / ibnbd_pool_size_bytes >= 0.8
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "pool {{ $labels.pool }} has used {{ $value | humanizePercentage }} of its {{ $labels.kind }}"

      - alert: IbnbdMirrorWaiting
        expr: ibnbd_mirror_state{state=~"waiting|fenced|unattended"} == 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "mirror {{ $labels.mirror }} is {{ $labels.state }}"

      - alert: IbnbdMirrorDegraded
        expr: ibnbd_mirror_state{state="degraded"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "mirror {{ $labels.mirror }} lacks a member"

      - alert: IbnbdMirrorCopying
        expr: ibnbd_mirror_remaining_seconds and on (instance, mirror) ibnbd_mirror_state{state="copying"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "mirror {{ $labels.mirror }} is copying, for another {{ $value | humanizeDuration }}"

      - alert: IbnbdMapRefused
        expr: increase(ibnbd_server_refusals_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "a client was refused an export: {{ $labels.cause }}"

      - alert: IbtrsClientRefused
        expr: >-
          increase(ibtrs_server_refusals_total{
            cause!~"try_again|session_gone|duplicate_path|stale_attempt"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "a client was refused a connection: {{ $labels.cause }}"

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

      - alert: IbtrsPathFault
        expr: ibtrs_path_fault == 1
        labels:
          severity: warning
        annotations:
          summary: "path {{ $labels.path }} of {{ $labels.session }} is shunned: {{ $labels.cause }}"

      - alert: IbtrsClientPathFault
        expr: ibtrs_session_path_fault == 1
        labels:
          severity: warning
        annotations:
          summary: "the client of {{ $labels.session }} shuns a path: {{ $labels.cause }}"

      - alert: IbtrsDamagedFrames
        expr: increase(ibtrs_path_transport_total{name="damaged_frames"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} of {{ $labels.session }} delivers damaged or forged frames"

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

      - alert: IbtrsRdsPeerRefused
        expr: increase(ibtrs_rds_statistics_total{name="sessions_refused"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "RDS has refused a host's greeting; the kernel's log says why"

      - alert: IbtrsMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*ibtrs.prom"} > 300
        labels:
          severity: warning
        annotations:
          summary: "ibtrs-metrics.timer has stopped, so the other alerts are blind"
