package org.dssm.lucene;

import java.io.IOException;
import java.util.Arrays;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.Term;
import org.apache.lucene.search.CollectionStatistics;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.MatchAllDocsQuery;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.search.TermStatistics;
import org.apache.lucene.search.TwoPhaseIterator;
import org.apache.lucene.search.Weight;

/**
 * Runs queries beside a search, with that search's statistics. The plugin's own queries know it by
 * its class, and read the window from it.
 */
final class WindowSearcher extends IndexSearcher {
  private final IndexSearcher ofSearch;

  /** The window's documents, in order. Null in the pre-query that finds them. */
  final int[] docs;

  /** What {@link TextClauseQuery} gives each of them. NaN is no match. */
  float[] textScores;

  /** How {@link TextClauseQuery} explains the only document. */
  Explanation textExplanation;

  WindowSearcher(IndexSearcher ofSearch, int[] docs) {
    super(ofSearch.getIndexReader());
    this.ofSearch = ofSearch;
    this.docs = docs;
    setSimilarity(ofSearch.getSimilarity());
    setQueryCache(ofSearch.getQueryCache());
    setQueryCachingPolicy(ofSearch.getQueryCachingPolicy());
  }

  /** For small queries that no other search will send. It has the same window, if any. */
  static WindowSearcher withoutCache(IndexSearcher of) {
    int[] docs = of instanceof WindowSearcher window ? window.docs : null;
    WindowSearcher searcher = new WindowSearcher(of, docs);
    searcher.setQueryCache(null);
    return searcher;
  }

  /** The position in {@link #docs} of the first that is not before this document. */
  int positionOf(int doc) {
    int found = Arrays.binarySearch(docs, doc);
    return found >= 0 ? found : -found - 1;
  }

  /** The position after the last of a segment's documents. */
  int endOf(LeafReaderContext segment) {
    return positionOf(segment.docBase + segment.reader().maxDoc());
  }

  /** What a query gives each of the documents. NaN is no match. */
  float[] scores(Query query, float boost) throws IOException {
    float[] scores = new float[docs.length];
    Arrays.fill(scores, Float.NaN);
    Weight weight = createWeight(rewrite(query), ScoreMode.COMPLETE, boost);
    for (LeafReaderContext segment : leafContexts) {
      int first = positionOf(segment.docBase);
      int end = endOf(segment);
      ScorerSupplier supplier = first < end ? weight.scorerSupplier(segment) : null;
      if (supplier == null) {
        continue;
      }
      Scorer scorer = supplier.get(end - first);
      TwoPhaseIterator check = scorer.twoPhaseIterator();
      DocIdSetIterator candidates = check == null ? scorer.iterator() : check.approximation();
      for (int i = first; i < end; i++) {
        int doc = docs[i] - segment.docBase;
        int at = candidates.docID() < doc ? candidates.advance(doc) : candidates.docID();
        if (at == doc && (check == null || check.matches())) {
          scores[i] = scorer.score();
        }
      }
    }
    return scores;
  }

  Weight filterOf(Query query) throws IOException {
    return createWeight(rewrite(query), ScoreMode.COMPLETE_NO_SCORES, 1);
  }

  /** Explains the score of the only document. */
  Explanation explainOnly(Query query, float boost) throws IOException {
    return explain(createWeight(rewrite(query), ScoreMode.COMPLETE, boost), docs[0]);
  }

  /** Whether it is OpenSearch's {@code hybrid} query, whose class belongs to another plugin. */
  static boolean isHybrid(Query query) {
    return query.getClass().getSimpleName().equals("HybridQuery");
  }

  /** A hit of the text's list matches the hybrid query around it, so k-NN needn't run again. */
  @Override
  @SuppressWarnings("deprecation") // Lucene 9 has no shared instance.
  public Weight createWeight(Query query, ScoreMode mode, float boost) throws IOException {
    return super.createWeight(isHybrid(query) ? new MatchAllDocsQuery() : query, mode, boost);
  }

  @Override
  public TermStatistics termStatistics(Term term, int documents, long occurrences)
      throws IOException {
    return ofSearch.termStatistics(term, documents, occurrences);
  }

  @Override
  public CollectionStatistics collectionStatistics(String field) throws IOException {
    return ofSearch.collectionStatistics(field);
  }
}
