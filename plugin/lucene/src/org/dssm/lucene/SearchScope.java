package org.dssm.lucene;

import org.apache.lucene.search.Query;

/**
 * What the engine asks of a search's hits on one shard.
 *
 * @param whole its query, with the filters of its alias and its user
 * @param postFilter null if it has none
 * @param counted how many hits the engine counts before it skips those that can't win
 */
public record SearchScope(Query whole, Query postFilter, int counted) {
  SearchScope uncounted() {
    return new SearchScope(whole, postFilter, 0);
  }
}
