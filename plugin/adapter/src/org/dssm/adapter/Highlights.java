package org.dssm.adapter;

import java.util.Collection;
import org.opensearch.index.query.InnerHitBuilder;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.search.aggregations.AggregationBuilder;
import org.opensearch.search.aggregations.metrics.TopHitsAggregationBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;
import org.opensearch.search.fetch.subphase.highlight.HighlightBuilder;

/** Some highlighters find no words in a query that they don't know, such as the plugin's. */
final class Highlights {
  private Highlights() {}

  /** Gives the query as it came to each of a search's highlighters that has none of its own. */
  static void keepTo(QueryBuilder asked, SearchSourceBuilder source) {
    if (lacksQuery(source.highlighter())) {
      source.highlighter(with(asked, source.highlighter()));
    }
    if (source.collapse() != null) {
      for (InnerHitBuilder hits : source.collapse().getInnerHits()) {
        if (lacksQuery(hits.getHighlightBuilder())) {
          hits.setHighlightBuilder(with(asked, hits.getHighlightBuilder()));
        }
      }
    }
    if (source.aggregations() != null) {
      keepTo(asked, source.aggregations().getAggregatorFactories());
    }
  }

  private static void keepTo(QueryBuilder asked, Collection<AggregationBuilder> aggregations) {
    for (AggregationBuilder aggregation : aggregations) {
      if (aggregation instanceof TopHitsAggregationBuilder hits
          && lacksQuery(Dialect.highlighterOf(hits))) {
        hits.highlighter(with(asked, Dialect.highlighterOf(hits)));
      }
      keepTo(asked, aggregation.getSubAggregations());
    }
  }

  private static boolean lacksQuery(HighlightBuilder highlighter) {
    return highlighter != null && highlighter.highlightQuery() == null;
  }

  private static HighlightBuilder with(QueryBuilder asked, HighlightBuilder highlighter) {
    return new HighlightBuilder(highlighter, asked, highlighter.fields());
  }
}
