package org.dssm.adapter;

import java.io.IOException;
import org.apache.lucene.index.IndexReader;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.Terms;
import org.dssm.core.clicks.Keys;
import org.opensearch.index.query.BoolQueryBuilder;
import org.opensearch.index.query.Operator;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryBuilders;

/** Finds documents by their keys. The twin of cluster/keys.py. */
final class KeyQueries {
  private KeyQueries() {}

  /** Unlike a term, a lenient match can't fail on a key that is no number. */
  static QueryBuilder matching(Keys keys) {
    QueryBuilder byId = QueryBuilders.idsQuery().addIds(keys.values().toArray(String[]::new));
    if (keys.idField() == null) {
      return byId;
    }

    QueryBuilder hasValue = QueryBuilders.existsQuery(keys.idField());
    return byValue(keys).should(new BoolQueryBuilder().filter(byId).mustNot(hasValue));
  }

  /** The same for one shard, which is quicker if all of its documents have the id field. */
  static QueryBuilder matching(Keys keys, IndexReader shard) throws IOException {
    if (keys.idField() == null) {
      return matching(keys);
    }
    for (LeafReaderContext segment : shard.leaves()) {
      Terms values = segment.reader().terms(keys.idField());
      if (values == null || values.getDocCount() < segment.reader().maxDoc()) {
        return matching(keys);
      }
    }
    return byValue(keys);
  }

  private static BoolQueryBuilder byValue(Keys keys) {
    BoolQueryBuilder any = new BoolQueryBuilder();
    for (String key : keys.values()) {
      any.should(
          QueryBuilders.matchQuery(keys.idField(), key).operator(Operator.AND).lenient(true));
    }
    return any;
  }
}
