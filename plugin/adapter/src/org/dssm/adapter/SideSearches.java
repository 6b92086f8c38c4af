package org.dssm.adapter;

import java.util.List;
import org.opensearch.search.builder.SearchSourceBuilder;

/** Makes the search for an arm's ranking, which runs beside a caller's own. */
final class SideSearches {
  private SideSearches() {}

  /** It finds the same hits, and shows them in the same way, but works out nothing else. */
  static SearchSourceBuilder forHits(SearchSourceBuilder source) {
    SearchSourceBuilder copy = new SearchSourceBuilder().trackTotalHits(false);
    copy.query(source.query()).postFilter(source.postFilter()).collapse(source.collapse());
    copy.pointInTimeBuilder(source.pointInTimeBuilder());
    copy.timeout(source.timeout()).terminateAfter(source.terminateAfter());
    SearchCopies.copyDefinedFields(source, copy);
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
