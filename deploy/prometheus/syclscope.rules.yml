# docs/monitoring.md explains each alert. A command is made of the PID alone: users choose the other labels' text.
groups:
  - name: syclscope
    rules:
      - alert: SyclscopeMemoryGrowing
        # About 100 MiB an hour.
        expr: syclscope_growth_bytes_per_second > 30000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.executable }} takes {{ $value | humanize1024 }}B more each second
            {{- with $labels.function }} in {{ . }}{{ end }}
            {{- with $labels.file }} at {{ . }}:{{ $labels.line }}{{ end }}
          description: &show >-
            On {{ $labels.instance }}, run:
            syclscope {{ if eq $labels.pid "other" }}ps{{ else }}show {{ $labels.pid }}{{ end }}
          dashboard: &job /d/syclscope-job?var-node={{ $labels.instance | urlquery }}&var-pid={{ $labels.pid | urlquery }}

      - alert: SyclscopeOutOfMemorySoon
        expr: syclscope_time_to_full_seconds < 1800
        # Loading a model looks the same while it lasts.
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.executable }} fills its device in {{ $value | humanizeDuration }}
            {{- with $labels.function }}, from {{ . }}{{ end }}
            {{- with $labels.file }} at {{ . }}:{{ $labels.line }}{{ end }}
          description: *show
          dashboard: *job

      # Several processes or call sites together, or a program that is not recorded.
      - alert: SyclscopeDeviceFillingUp
        expr: |
          (syclscope_device_memory_bytes - syclscope_device_used_bytes)
            / (deriv(syclscope_device_used_bytes[5m]) > 0) < 1800
          unless on (instance) syclscope_time_to_full_seconds < 1800
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The device at {{ $labels.pci_address }} is full in {{ $value | humanizeDuration }}
          description: "On {{ $labels.instance }}, run: syclscope top"

      - alert: SyclscopeAllocationFailed
        # Not increase(), which misses the case that a series is born with.
        expr: |
          syclscope_finding_cases{finding="failed_allocation"}
          unless syclscope_finding_cases == syclscope_finding_cases offset 15m
        # A failure that the program retries with success is withdrawn within 10 seconds.
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.executable }} failed to allocate memory
            {{- with $labels.function }} in {{ . }}{{ end }}
            {{- with $labels.file }} at {{ . }}:{{ $labels.line }}{{ end }}
          description: *show
          dashboard: *job

      - alert: SyclscopeKilledHoldingMemory
        expr: syclscope_killed_bytes{signal!~"SIGTERM|SIGINT"} > 0
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.executable }} was killed while it held {{ $value | humanize1024 }}B
            (signal: {{ $labels.signal }})
          description: *show
          dashboard: *job

      - alert: SyclscopeEventsDropped
        expr: syclscope_process_dropped_events_total > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.executable }} lost {{ $value | humanize }} events, and gets no growth alert from now on
          description: *show
          dashboard: *job

      # Of processes that have no series of their own.
      - alert: SyclscopeNodeDropsEvents
        expr: |
          increase(syclscope_collector_dropped_events_total[5m]) > 0
          unless on (instance) last_over_time(syclscope_process_dropped_events_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Processes lost events, and get no growth alert from now on
          description: "On {{ $labels.instance }}, run: syclscope ps"

      - alert: SyclscopeCannotStore
        expr: increase(syclscope_collector_store_failures_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: The collector cannot write to its data directory, which may be full
          description: &doctor "On {{ $labels.instance }}, run: syclscope doctor"

      - alert: SyclscopeScrapeRestricted
        expr: syclscope_scrape_restricted == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The collector does not show Prometheus its users' processes, so no alert about them can fire
          description: "Give the scrape job the token in the metrics_token_file of the collector on {{ $labels.instance }}"

      - alert: SyclscopeCollectorDown
        expr: up{job=~".*syclscope.*"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The collector does not answer
          description: *doctor
