# The first shard of every management cluster, in every replica, serves an account's figures for its whole ledger.
# So the rules take `max` within a ledger, and add only ledgers up. No rule drops `currency`.
# Where no staleness marker arrives, an info series overlaps the one that replaces it. topk keeps the joins working.
groups:
  - name: hypershift-exporter.service
    rules:
      - record: account:hypershift_account_month_charge:sum
        expr: |
          sum by (account, currency) (
            max by (ledger, account, currency) (
              hypershift_account_month_charge
              * ignoring (account, currency, ledger, prices) group_left (ledger)
              topk without (ledger, prices) (1, hypershift_exporter_month_figures_info)
            )
          )

      - record: account:hypershift_account_month_forecast:sum
        expr: |
          sum by (account, currency) (
            max by (ledger, account, currency) (
              hypershift_account_month_forecast
              * ignoring (account, currency, ledger, prices) group_left (ledger)
              topk without (ledger, prices) (1, hypershift_exporter_month_figures_info)
            )
          )

      - record: account:hypershift_account_month_unbilled_charge:sum
        expr: |
          sum by (account, currency) (
            max by (ledger, account, currency) (
              hypershift_account_month_unbilled_charge
              * ignoring (account, currency, ledger, prices) group_left (ledger)
              topk without (ledger, prices) (1, hypershift_exporter_month_figures_info)
            )
          )

      - record: account:hypershift_account_month_budget:max
        expr: max by (account, currency) (hypershift_account_month_budget)

      # topk picks one replica, since two may briefly disagree about a cluster's account.
      - record: account:hypershift_cluster_hourly_charge:sum
        expr: |
          sum by (account, currency) (
            topk by (_id) (
              1,
              hypershift_cluster_hourly_charge
              * ignoring (account, currency) group_left (account)
              topk without (account) (1, hypershift_cluster_account_info)
            )
          )

      # last_over_time keeps a restart or a new price file from resolving the alert and starting the wait anew.
      - alert: HyperShiftAccountBudgetAtRisk
        expr: |
          max by (account, currency) (last_over_time(account:hypershift_account_month_forecast:sum[10m]))
          - max by (account, currency) (last_over_time(account:hypershift_account_month_budget:max[10m]))
          > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Account {{ $labels.account }} is forecast to pass its budget by {{ $value | printf "%.2f" }} {{ $labels.currency }}.
          description: If its clusters stay as they are, this month's invoice will be above the budget in the price file.
          runbook: docs/alerts.md#hypershiftaccountbudgetatrisk

      # The 1% limit is for small accounts. The fixed amount is for large ones, where 1% would hide much.
      - alert: HyperShiftAccountUnbilledUsageOpen
        expr: |
          max by (account, currency) (last_over_time(account:hypershift_account_month_unbilled_charge:sum[10m])) > 100
          or max by (account, currency) (last_over_time(account:hypershift_account_month_unbilled_charge:sum[10m]))
            > 0.01 * max by (account, currency) (last_over_time(account:hypershift_account_month_forecast:sum[10m]) >= 0)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Account {{ $labels.account }} has unbilled usage worth {{ $value | printf "%.2f" }} {{ $labels.currency }} this month.
          description: Machines ran without being billed, and that time has been neither recovered nor waived.
          runbook: docs/alerts.md#hypershiftaccountunbilledusageopen

      - alert: HyperShiftExporterPricesRejected
        expr: hypershift_exporter_prices_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Exporter {{ $labels.instance }} cannot load its price file.
          description: Usage is still recorded. Money is shown at the last good prices or, after a restart, not at all.
          runbook: docs/alerts.md#hypershiftexporterpricesrejected

      # Leaves out what HyperShiftExporterPricesRejected reports.
      - alert: HyperShiftExporterPricesDiffer
        expr: |
          count by (ledger) (
            count by (ledger, prices) (
              hypershift_exporter_month_figures_info unless on (management_cluster, job, instance) hypershift_exporter_prices_up == 0
            )
          ) > 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Exporters that share a ledger have {{ $value }} different price files.
          description: The money rules and the dashboard show the highest of their figures.
          runbook: docs/alerts.md#hypershiftexporterpricesdiffer

      # Leaves out what HyperShiftExporterLedgerUnwritable reports.
      - alert: HyperShiftExporterMonthFiguresMissing
        expr: hypershift_exporter_month_figures_up == 0 unless hypershift_exporter_ledger_up == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Exporter {{ $labels.instance }} cannot work out the month's charges.
          description: Bills are not affected. Unless a replica can, the alerts about budgets and unbilled usage cannot fire.
          runbook: docs/alerts.md#hypershiftexportermonthfiguresmissing
