# docs/monitoring.md explains each alert. A command is made of the process's id alone, since users choose the other labels' text.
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
            syclscope {{ if eq $labels.pid "other" }}ps{{ else }}show {{ or $labels.process $labels.pid }}{{ end }}
          # From an hour or two before the alert, so that the link shows the process however late it is followed.
          dashboard: &job >-
            /d/syclscope-job?var-node={{ $labels.instance | urlquery }}
            {{- with $labels.process }}&var-process={{ . }}{{ else }}&var-pid={{ $labels.pid }}{{ end -}}
            &from={{ query "(floor(vector(time()) / 3600) - 1) * 3600000" | first | value | printf "%.0f" }}&to=now

      - alert: SyclscopeOutOfMemorySoon
        expr: syclscope_time_to_full_seconds < 1800
        # Loading a model also looks like growth, so wait until that would be over.
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.executable }} fills {{ with $labels.device }}device {{ . }}{{ else }}its device{{ end }}
            in {{ $value | humanizeDuration }}
            {{- with $labels.function }}, from {{ . }}{{ end }}
            {{- with $labels.file }} at {{ . }}:{{ $labels.line }}{{ end }}
          description: *show
          dashboard: *job

      # Catches what the alert above cannot: several processes or call sites together, or an unrecorded program.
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
        # increase() would miss the first failure, since the series begins with it and not at 0.
        expr: |
          syclscope_finding_cases{finding="failed_allocation"}
          unless syclscope_finding_cases == syclscope_finding_cases offset 15m
        # A failure that the program retries with success is withdrawn within 10 seconds.
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.executable }} failed to allocate memory{{ with $labels.device }} on device {{ . }}{{ end }}
            {{- with $labels.function }} in {{ . }}{{ end }}
            {{- with $labels.file }} at {{ . }}:{{ $labels.line }}{{ end }}
          description: *show
          dashboard: *job

      - alert: SyclscopeMemoryMisused
        expr: |
          syclscope_finding_cases{finding=~"use_after_free|freed_in_flight|invalid_pointer|double_free|out_of_bounds|invalid_free"}
          unless syclscope_finding_cases == syclscope_finding_cases offset 15m
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.executable }} misused memory ({{ $labels.finding }})
            {{- with $labels.function }} in {{ . }}{{ end }}
            {{- with $labels.file }} at {{ . }}:{{ $labels.line }}{{ end }}
          description: *show
          dashboard: *job

      - alert: SyclscopeDeviceLost
        expr: syclscope_finding_cases{finding="device_lost"} > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.executable }} lost {{ with $labels.device }}device {{ . }}{{ else }}its device{{ end }}
            {{- with $labels.function }}, and noticed it in {{ . }}{{ end }}
            {{- with $labels.file }} at {{ . }}:{{ $labels.line }}{{ end }}
          description: *show
          dashboard: *job

      - alert: SyclscopeOverCapacity
        # The finding stays for the process's life, so the alert is about its getting worse.
        expr: |
          syclscope_finding_bytes{finding="over_capacity"}
          unless syclscope_finding_bytes == syclscope_finding_bytes offset 15m
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.executable }} has had {{ $value | humanize1024 }}B more than fits on device {{ $labels.device }}
            {{- with $labels.function }}, from {{ . }}{{ end }}
            {{- with $labels.file }} at {{ . }}:{{ $labels.line }}{{ end }}
          description: *show
          dashboard: *job

      - alert: SyclscopeMemoryMirrored
        expr: syclscope_mirrored_bytes > 2 ^ 30
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.executable }} mirrors {{ $value | humanize1024 }}B of device {{ $labels.device }} for other cards,
            which can cost as much host memory
          description: *show
          dashboard: *job

      # An idle cache is normal between two steps. This is the part that the tensors did not need even at their peak,
      # where that is a quarter of a device that is nearly full.
      - alert: SyclscopeCacheIdle
        expr: |
          syclscope_tensor_bytes + syclscope_idle_cache_bytes - syclscope_tensor_peak_bytes
          > on (instance, process, device) group_left ()
            max by (instance, process, device) (
              syclscope_process_device_info{pid!="other"} * on (instance, pci_address, tile, uuid) group_left ()
              (syclscope_device_memory_bytes / 4 and syclscope_device_used_bytes > 0.9 * syclscope_device_memory_bytes)
            )
        for: 30m
        labels:
          severity: info
        annotations:
          summary: >-
            PyTorch's cache in {{ $labels.executable }} keeps {{ $value | humanize1024 }}B more than its tensors
            ever needed, and device {{ $labels.device }} is nearly full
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

      # For the losses of processes that have no series of their own.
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
