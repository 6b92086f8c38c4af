package org.dssm.lucene;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.ReaderUtil;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.ScoreDoc;
import org.apache.lucene.util.NumericUtils;
import org.dssm.core.Stats;

/** Raises the scores of one shard's best hits, and puts them in their new order. */
public record WindowScorer(ShardScorer scorer, Stats stats) {

  /** A hit whose vector is neither stored nor cached, and its place among the window's keys. */
  private record Unencoded(
      int place, int doc, float bm25, double[] numbers, ShardScorer.Segment scores) {}

  /** Reranks the first {@code size} hits, in place. */
  public void rescore(ScoreDoc[] hits, int size, IndexSearcher searcher) throws IOException {
    long start = System.nanoTime();
    // Each hit is one long, because those sort several times faster than objects do.
    long[] keys = new long[Math.min(size, hits.length)];
    for (int i = 0; i < keys.length; i++) {
      keys[i] = keyByDocument(hits[i]);
    }
    Arrays.sort(keys);
    List<Unencoded> unencoded = scoreKnown(keys, searcher);
    // Best first, so that a budget which runs out leaves the least likely hits.
    unencoded.sort(Comparator.comparingDouble(Unencoded::bm25).reversed());
    for (Unencoded hit : unencoded) {
      Merit merit = hit.scores.encodedMerit(hit.doc - hit.scores.docBase, hit.numbers);
      keys[hit.place] = keyByScore(scorer.factor().score(hit.bm25, merit.total()), hit.doc);
    }
    // Scores only rise, so the window stays above the tail.
    Arrays.sort(keys);
    for (int i = 0; i < keys.length; i++) {
      hits[i].doc = (int) keys[i];
      hits[i].score = NumericUtils.sortableIntToFloat(~(int) (keys[i] >> 32));
    }
    stats.rescoreNanos.add(System.nanoTime() - start);
  }

  /** The documents among the first {@code size} hits. Only these may be explained. */
  public static Set<Integer> documentsIn(ScoreDoc[] hits, int size) {
    Set<Integer> documents = new HashSet<>();
    for (int i = 0; i < Math.min(size, hits.length); i++) {
      documents.add(hits[i].doc);
    }
    return documents;
  }

  /** Explains the score of a hit that was in the window. */
  public Explanation explain(int doc, IndexSearcher searcher, Explanation bm25) throws IOException {
    LeafReaderContext segment = segmentOf(doc, searcher);
    return scorer.segment(segment).explain(doc - segment.docBase, bm25);
  }

  /**
   * Turns each key by document into a key by score, where the hit's vector is at hand. Returns the
   * other hits.
   */
  private List<Unencoded> scoreKnown(long[] keys, IndexSearcher searcher) throws IOException {
    List<Unencoded> unencoded = new ArrayList<>();
    ShardScorer.Segment scores = null;
    int segmentEnd = 0;
    for (int i = 0; i < keys.length; i++) {
      int doc = (int) (keys[i] >> 32);
      float bm25 = Float.intBitsToFloat((int) keys[i]);
      if (doc >= segmentEnd) {
        LeafReaderContext segment = segmentOf(doc, searcher);
        segmentEnd = segment.docBase + segment.reader().maxDoc();
        scores = scorer.segment(segment);
      }
      double[] numbers = scores.numbers(doc - scores.docBase);
      Merit merit = scores.knownMerit(doc - scores.docBase, numbers);
      if (merit == null) {
        unencoded.add(new Unencoded(i, doc, bm25, numbers, scores));
      } else {
        keys[i] = keyByScore(scorer.factor().score(bm25, merit.total()), doc);
      }
    }
    return unencoded;
  }

  /** Sorts by document, the order in which a segment must be read, and carries the score along. */
  private static long keyByDocument(ScoreDoc hit) {
    return (long) hit.doc << 32 | Integer.toUnsignedLong(Float.floatToIntBits(hit.score));
  }

  /** Sorts the best score first, and ties by document. */
  private static long keyByScore(float score, int doc) {
    return (long) ~NumericUtils.floatToSortableInt(score) << 32 | doc;
  }

  private static LeafReaderContext segmentOf(int doc, IndexSearcher searcher) {
    List<LeafReaderContext> segments = searcher.getIndexReader().leaves();
    return segments.get(ReaderUtil.subIndex(doc, segments));
  }
}
