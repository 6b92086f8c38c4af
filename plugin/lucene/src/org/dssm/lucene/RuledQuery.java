package org.dssm.lucene;

import org.apache.lucene.search.Query;

/**
 * The parts of a query that has rules, on one shard.
 *
 * @param text the text clause. Null if the rules only multiply its score, which can then be told
 *     from a hit's own
 * @param textAlone the same object, unless there are rules between its parts. Those are left out
 * @param around the whole query, with a {@link TextClauseQuery} in the text clause's place
 * @param whole the whole query as it came. Null if the hits have its scores already
 */
public record RuledQuery(Query text, Query textAlone, Query around, Query whole) {}
