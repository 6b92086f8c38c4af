# Example alerts for Prometheus. docs/runbook.md says what to do about each.
groups:
  - name: dssm-rerank
    rules:
      - alert: DssmModelIsStale
        expr: max by (index) (dssm_model_age_seconds) > 15 * 86400
        annotations:
          summary: "The model of {{ $labels.index }} has learnt from no click of the last 15 days."
      - alert: DssmRetrainingRefused
        expr: max by (index) (dssm_retraining_refused) == 1
        annotations:
          summary: "The last retraining of {{ $labels.index }} was refused. dssm status gives the reason."
      - alert: DssmFallsBackToBm25
        expr: |
          sum by (index) (rate(dssm_searches_total{outcome=~"error|model_not_ready|plugin_missing"}[5m]))
            / sum by (index) (rate(dssm_searches_total[5m])) > 0.01
        for: 10m
        annotations:
          summary: "Reranking fails for more than 1% of the searches of {{ $labels.index }}."
      - alert: DssmSkipsMostSearches
        expr: |
          sum by (index) (rate(dssm_searches_total{outcome=~"ambiguous_words|too_deep|hybrid"}[30m]))
            / sum by (index) (rate(dssm_searches_total[30m])) > 0.5
        for: 30m
        annotations:
          summary: "Most searches of {{ $labels.index }} can't be reranked. Has the application's query changed?"
      - alert: DssmManyEmptySearches
        expr: |
          sum by (index) (rate(dssm_empty_searches_total[30m]))
            / sum by (index) (rate(dssm_search_seconds_count[30m])) > 0.3
        for: 30m
        annotations:
          summary: "More than 30% of the searches of {{ $labels.index }} find nothing."
      - alert: DssmSearchesAreSlow
        expr: histogram_quantile(0.99, sum by (index, le) (rate(dssm_search_seconds_bucket[5m]))) > 0.25
        for: 10m
        annotations:
          summary: "One search of {{ $labels.index }} in a hundred takes more than 250 ms."
      - alert: DssmCannotReadTheCluster
        expr: dssm_cluster_up == 0
        for: 5m
        annotations:
          summary: "dssm metrics can't read the cluster."
      - alert: DssmWatcherIsStuck
        expr: time() - max by (job) (max_over_time(dssm_watch_last_success_timestamp_seconds[1d])) > 300
        for: 30m
        annotations:
          summary: "No watcher of {{ $labels.job }} has read sound logs for half an hour."
