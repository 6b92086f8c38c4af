package org.dssm.lucene;

import java.io.IOException;
import java.util.Arrays;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.ScoreDoc;
import org.apache.lucene.util.NumericUtils;
import org.dssm.core.Stats;
import org.dssm.core.model.Curve;

/**
 * Gives one shard's best hits their new scores: the model scores the text clause, and the team's
 * query does the rest.
 *
 * @param ruled null if the hits' own scores are their text scores
 */
public record WindowScorer(ShardScorer scorer, RuledQuery ruled, Stats stats) {

  /** For hits whose scores have more in them than the team's whole {@code query} gives. */
  public WindowScorer scoringAgainBy(Query query) {
    RuledQuery again =
        ruled == null
            ? new RuledQuery(query, query, new TextClauseQuery(), query)
            : new RuledQuery(ruled.text(), ruled.textAlone(), ruled.around(), query);
    return new WindowScorer(scorer, again, stats);
  }

  /** Reranks the first {@code size} hits in place, and keeps the others below them. */
  public void rescore(ScoreDoc[] hits, int size, IndexSearcher searcher) throws IOException {
    int inside = Math.min(size, hits.length);
    Window window = window(Arrays.copyOf(hits, inside), searcher, 1);
    // Each hit is one long, because those sort several times faster than objects do.
    long[] keys = new long[inside];
    for (int i = 0; i < inside; i++) {
      keys[i] = keyByScore(window.score(hits[i].doc, hits[i].score), hits[i].doc);
    }
    Arrays.sort(keys);
    for (int i = 0; i < inside; i++) {
      hits[i].doc = (int) keys[i];
      hits[i].score = NumericUtils.sortableIntToFloat(~(int) (keys[i] >> 32));
    }
    for (int i = inside; i < hits.length; i++) {
      hits[i].score = window.scoreOutside(hits[i].score);
    }
  }

  /** {@code boost} is what the hits' scores have from around the team's query. */
  Window window(ScoreDoc[] hits, IndexSearcher searcher, float boost) throws IOException {
    long start = System.nanoTime();
    long[] keys = Arrays.stream(hits).mapToLong(WindowScorer::keyByDocument).sorted().toArray();
    int[] docs = new int[keys.length];
    float[] originals = new float[keys.length];
    for (int i = 0; i < keys.length; i++) {
      docs[i] = (int) (keys[i] >> 32);
      originals[i] = Float.intBitsToFloat((int) keys[i]);
    }
    float[] scores;
    if (ruled == null) {
      scores = scorer.window(docs, originals, searcher, boost);
    } else if (ruled.text() == null) {
      scores = underFactors(new WindowSearcher(searcher, docs), originals, boost);
    } else {
      scores = underRules(new WindowSearcher(searcher, docs), originals, boost);
    }
    stats.rescoreNanos.add(System.nanoTime() - start);
    return new Window(docs, originals, scores, curveOutside(), boost);
  }

  /** Explains the score of a hit that is in the window. */
  public Explanation explain(int doc, IndexSearcher searcher, Explanation original, float boost)
      throws IOException {
    LeafReaderContext segment = ShardScorer.segmentOf(doc, searcher);
    ShardScorer.Segment scores = scorer.segment(segment);
    if (ruled == null) {
      Explanation unboosted = Explanations.times(1 / boost, "without the boost", original);
      return Explanations.times(boost, "boost", scores.explain(doc - segment.docBase, unboosted));
    }
    WindowSearcher window = new WindowSearcher(searcher, new int[] {doc});
    if (ruled.text() == null) { // Only a part of the search, such as its top_hits, is explained.
      float[] originals = {original.getValue().floatValue()};
      float score = underFactors(window, originals, boost)[0];
      return Explanation.match(score, "reranked by dssm, from:", original);
    }
    Explanation alone = window.explainOnly(ruled.textAlone(), 1);
    Explanation whole = window.explainOnly(ruled.text(), 1);
    float aloneScore = alone.getValue().floatValue();
    Explanation text = whole;
    if (aloneScore > 0) {
      float ofRules = whole.getValue().floatValue() / aloneScore;
      Explanation byModel = scores.explain(doc - segment.docBase, alone);
      text = Explanations.times(ofRules, "the rules between the text's clauses", byModel);
    }
    window.textExplanation = whole.isMatch() ? text : whole;
    window.textScores = new float[] {whole.isMatch() ? text.getValue().floatValue() : Float.NaN};
    return window.explainOnly(ruled.around(), boost);
  }

  /** The same for one that isn't. Under rules, its score is lowered further if it must be. */
  public Explanation explainOutside(Explanation original) {
    float score = curveOutside().score(original.getValue().floatValue(), 0);
    return Explanation.match(score, "outside the dssm window, and kept below it, from:", original);
  }

  /** The curve is for text scores, and not for what rules have made of them. */
  private Curve curveOutside() {
    return ruled == null ? scorer.curve() : Curve.BM25;
  }

  /** The rules show their factors, and those give the text scores. So the text isn't run again. */
  private float[] underFactors(WindowSearcher window, float[] ofHits, float boost)
      throws IOException {
    float[] originals = ruled.whole() == null ? ofHits : window.scores(ruled.whole(), boost);
    window.textScores = new float[originals.length];
    for (int i = 0; i < originals.length; i++) {
      // A hit with no score may not match the text, and so was never shown to its rules.
      window.textScores[i] = originals[i] > 0 ? 1 : Float.NaN;
    }
    float[] factors = window.scores(ruled.around(), boost);
    float[] bm25 = new float[originals.length];
    for (int i = 0; i < bm25.length; i++) {
      bm25[i] = factors[i] > 0 ? originals[i] / factors[i] : 0;
    }

    float[] scores = scorer.window(window.docs, bm25, window, 1);
    for (int i = 0; i < scores.length; i++) {
      if (Float.isNaN(originals[i])) {
        scores[i] = ofHits[i];
      } else if (scores[i] == bm25[i]) {
        scores[i] = originals[i];
      } else {
        scores[i] = Math.min(scores[i] * factors[i], Float.MAX_VALUE);
      }
    }
    return scores;
  }

  private float[] underRules(WindowSearcher window, float[] originals, float boost)
      throws IOException {
    float[] alone = window.scores(ruled.textAlone(), 1);
    float[] whole = ruled.text() == ruled.textAlone() ? alone : window.scores(ruled.text(), 1);
    window.textScores = scorer.window(window.docs, alone, window, 1);
    for (int i = 0; whole != alone && i < whole.length; i++) {
      // Rules between the text's clauses keep the share of the score that they had.
      window.textScores[i] = alone[i] > 0 ? window.textScores[i] * (whole[i] / alone[i]) : whole[i];
    }
    float[] scores = window.scores(ruled.around(), boost);
    for (int i = 0; i < scores.length; i++) {
      scores[i] = Float.isNaN(scores[i]) ? originals[i] : Math.min(scores[i], Float.MAX_VALUE);
    }
    return scores;
  }

  /** Sorts by document, the order in which a segment must be read, and carries the score along. */
  private static long keyByDocument(ScoreDoc hit) {
    return (long) hit.doc << 32 | Integer.toUnsignedLong(Float.floatToIntBits(hit.score));
  }

  /** Sorts the best score first, and ties by document. */
  private static long keyByScore(float score, int doc) {
    return (long) ~NumericUtils.floatToSortableInt(score) << 32 | doc;
  }
}
