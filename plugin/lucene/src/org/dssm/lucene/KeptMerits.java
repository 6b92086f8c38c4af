package org.dssm.lucene;

import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.search.DocIdSetIterator;
import org.dssm.core.node.QueryCache;

/**
 * What the signals gave one segment's hits when a query came before, before any numeric field. Hits
 * must be asked for in order.
 */
final class KeptMerits {
  /** Beyond so many, only the latest window's are kept. */
  private static final int MOST_OF_OTHER_WINDOWS = 300;

  private final QueryCache.Visit visit;
  private final SegmentReader segment;
  private final ScoredDocuments.Reading earlier;
  private final boolean keepsEarlier;
  private final ScoredDocuments now = new ScoredDocuments();
  private int reused;
  private boolean hasNews;

  KeptMerits(QueryCache.Visit visit, SegmentReader segment) {
    this.visit = visit;
    this.segment = segment;
    earlier = ScoredDocuments.of(visit.get(segment.getCoreCacheHelper().getKey())).new Reading();
    keepsEarlier = earlier.cost() <= MOST_OF_OTHER_WINDOWS;
    earlier.nextDoc();
  }

  /** NaN if it isn't known. */
  float get(int doc) {
    passAllBefore(doc);
    if (earlier.docID() != doc) {
      return Float.NaN;
    }
    float merit = earlier.score();
    now.add(doc, merit);
    earlier.nextDoc();
    reused++;
    return merit;
  }

  void put(int doc, float merit) {
    now.add(doc, merit);
    hasNews = true;
  }

  int reused() {
    return reused;
  }

  void save() {
    if (hasNews) {
      passAllBefore(DocIdSetIterator.NO_MORE_DOCS);
      visit.put(segment.getCoreCacheHelper().getKey(), now.toKeep(segment.numDocs()));
    }
  }

  /** The same text has another window under each filter. */
  private void passAllBefore(int doc) {
    for (; earlier.docID() < doc; earlier.nextDoc()) {
      if (keepsEarlier) {
        now.add(earlier.docID(), earlier.score());
      }
    }
  }
}
