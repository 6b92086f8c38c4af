package org.dssm.adapter;

import java.io.IOException;
import org.apache.lucene.search.Query;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.index.query.AbstractQueryBuilder;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.fetch.FetchSubPhaseProcessor;
import org.opensearch.search.rescore.RescorerBuilder;

/** The classes that the shared ones extend, since Elasticsearch's ask for more. */
final class Bases {
  private Bases() {}

  abstract static class OfQuery<T extends OfQuery<T>> extends AbstractQueryBuilder<T> {
    OfQuery() {}

    OfQuery(StreamInput in) throws IOException {
      super(in);
    }

    abstract Query onShard(QueryShardContext context) throws IOException;

    @Override
    protected final Query doToQuery(QueryShardContext context) throws IOException {
      return onShard(context);
    }
  }

  abstract static class OfRescorer<T extends OfRescorer<T>> extends RescorerBuilder<T> {
    OfRescorer() {}

    OfRescorer(StreamInput in) throws IOException {
      super(in);
    }
  }

  abstract static class OfExt extends SearchExtBuilder {}

  abstract static class OfHitProcessor implements FetchSubPhaseProcessor {}
}
