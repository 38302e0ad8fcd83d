# Example alerts on the metrics that settings.metricsFile turns on. They assume the default interval of 5 minutes.
groups:
  - name: nodectl
    rules:
      - alert: NodectlSilent
        expr: time() - nodectl_last_run_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: nodectl has not run for an hour. See `systemctl status nodectl.timer`.
      - alert: NodectlNotConverging
        expr: time() - nodectl_last_success_timestamp_seconds > 3600 and nodectl_paused == 0
        labels: {severity: warning}
        annotations:
          summary: The node has not matched its spec for an hour. See `nodectl status`.
      - alert: NodectlHalfChanged
        expr: nodectl_half_changed == 1
        labels: {severity: critical}
        annotations:
          summary: A failed run left the node between two specs. See `nodectl history --failed`.
      - alert: NodectlRebootOwed
        expr: nodectl_reboot_owed == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: A change has waited a day for a reboot. See `nodectl status`.
      - alert: NodectlHeld
        expr: nodectl_held == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A spec was rolled back from and is held.
      - alert: NodectlPausedForLong
        expr: nodectl_paused == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: The timer has been paused for a day, so no certificate is renewed.
      - alert: NodectlRestartOwed
        expr: nodectl_owed_restarts > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A unit has not picked up its changed inputs.
      - alert: NodectlKeepsRepairing
        expr: avg_over_time(nodectl_drifted_tasks[2h]) > 0.9
        labels: {severity: info}
        annotations:
          summary: Something else keeps changing what nodectl manages.
      - alert: NodectlCertificateExpiring
        expr: nodectl_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: critical}
        annotations:
          summary: The certificate {{ $labels.name }} ends within two weeks. Lower the threshold for short-lived ones.
