package org.dssm.adapter;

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
    BoolQueryBuilder any =
        new BoolQueryBuilder().should(new BoolQueryBuilder().filter(byId).mustNot(hasValue));
    for (String key : keys.values()) {
      any.should(
          QueryBuilders.matchQuery(keys.idField(), key).operator(Operator.AND).lenient(true));
    }
    return any;
  }
}
