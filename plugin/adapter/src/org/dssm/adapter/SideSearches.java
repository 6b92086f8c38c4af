package org.dssm.adapter;

import java.util.List;
import org.opensearch.search.builder.SearchSourceBuilder;

/** Makes the searches that run beside a caller's own: a survey, or an arm's ranking. */
final class SideSearches {
  private SideSearches() {}

  /** It has no query yet, may see the same documents as the original, and doesn't count them. */
  static SearchSourceBuilder inScope(SearchSourceBuilder source) {
    SearchSourceBuilder copy = new SearchSourceBuilder().trackTotalHits(false);
    copy.postFilter(source.postFilter()).pointInTimeBuilder(source.pointInTimeBuilder());
    copy.timeout(source.timeout()).terminateAfter(source.terminateAfter());
    SearchCopies.copyDefinedFields(source, copy);
    return copy;
  }

  /** It finds the same hits, and shows them in the same way, but works out nothing else. */
  static SearchSourceBuilder forHits(SearchSourceBuilder source) {
    SearchSourceBuilder copy = inScope(source).query(source.query());
    if (source.minScore() != null) {
      copy.minScore(source.minScore());
    }
    source.indexBoosts().forEach(boost -> copy.indexBoost(boost.getIndex(), boost.getBoost()));
    each(source.sorts()).forEach(copy::sort);
    each(source.rescores()).forEach(copy::addRescorer);
    each(source.docValueFields()).forEach(one -> copy.docValueField(one.field, one.format));
    each(source.fetchFields()).forEach(one -> SearchCopies.fetchField(copy, one));
    each(source.scriptFields())
        .forEach(one -> copy.scriptField(one.fieldName(), one.script(), one.ignoreFailure()));
    copy.fetchSource(source.fetchSource()).storedFields(source.storedFields());
    copy.highlighter(source.highlighter()).explain(source.explain()).version(source.version());
    SearchCopies.haveNamedQueriesScore(copy);
    return copy.seqNoAndPrimaryTerm(source.seqNoAndPrimaryTerm());
  }

  private static <T> List<T> each(List<T> orNull) {
    return orNull == null ? List.of() : orNull;
  }
}
