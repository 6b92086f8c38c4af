package org.dssm.lucene;

import org.apache.lucene.search.Query;

/**
 * The parts of a query that has rules, on one shard.
 *
 * @param text the text clause
 * @param textAlone the same object, unless there are rules between its parts. Those are left out
 * @param around the whole query, with a {@link TextClauseQuery} in the text clause's place
 */
public record RuledQuery(Query text, Query textAlone, Query around) {}
