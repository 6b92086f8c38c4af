package org.dssm.lucene;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Weight;
import org.apache.lucene.util.Bits;
import org.dssm.core.Stats;
import org.dssm.core.deployment.Filter;
import org.dssm.core.model.ScoringRule;
import org.dssm.core.model.StoredVector;
import org.dssm.core.node.NodeServices;
import org.dssm.core.search.Scoring;

/** Scores one shard's documents, and explains those scores, for both the window and every match. */
public final class ShardScorer {
  private final Scoring scoring;
  private final Stats stats;
  private final SegmentAccess access;
  private final HitVectors vectors;
  private final Weight pin;
  private final Weight bury;

  private ShardScorer(Scoring scoring, SearchedShard shard, NodeServices node) throws IOException {
    this.scoring = scoring;
    stats = node.stats();
    access = shard.access();
    vectors = new HitVectors(shard.key(), scoring, node, access);
    pin = weightOf(scoring.pin(), shard);
    bury = weightOf(scoring.bury(), shard);
  }

  /**
   * The scorer of one search on one shard. If a pin or bury filter doesn't fit this index, the
   * shard keeps BM25's order, which respects both.
   */
  public static ShardScorer of(List<Scoring> scorings, SearchedShard shard, NodeServices node)
      throws IOException {
    Scoring scoring = Scoring.of(shard.key().index().name(), scorings);
    try {
      return new ShardScorer(scoring, shard, node);
    } catch (RuntimeException e) {
      node.stats().shardErrors.increment();
      node.stats().warn("a pin or bury filter can't run, so searches keep BM25's order", e);
      return new ShardScorer(
          Scoring.constant(scoring.indexes(), scoring.neutralFactor()), shard, node);
    }
  }

  ScoringRule rule() {
    return scoring.rule();
  }

  public Segment segment(LeafReaderContext segment) throws IOException {
    return new Segment(segment);
  }

  /** Its documents must be asked for in order, but by {@link #encodedCosine}. */
  public final class Segment {
    final int docBase;
    private final HitVectors.InSegment inSegment;
    private final Bits pinned;
    private final Bits buried;

    /** Where the last cosine came from. */
    private String origin;

    private Segment(LeafReaderContext segment) throws IOException {
      docBase = segment.docBase;
      inSegment = vectors.new InSegment(segment.reader());
      pinned = matches(pin, segment);
      buried = matches(bury, segment);
    }

    public float score(int doc, float bm25) throws IOException {
      return rule().score(bm25, cosine(doc));
    }

    public Explanation explain(int doc, Explanation bm25) throws IOException {
      ScoringRule rule = rule();
      float cosine = cosine(doc);
      String formula =
          (rule.scale() == 1 ? "" : rule.scale() + " (to level the indexes) * ")
              + "exp(weight * (1 + cosine))";
      Explanation factor =
          Explanation.match(
              rule.factor(cosine),
              "dssm model " + scoring.model() + ": " + formula + ", from:",
              Explanation.match(rule.weight(), "weight"),
              Explanation.match(cosine, origin));
      return Explanation.match(
          rule.score(bm25.getValue().floatValue(), cosine), "product of:", bm25, factor);
    }

    /** NaN if the document must be encoded. */
    float knownCosine(int doc) throws IOException {
      if (rule().weight() == 0) {
        return from("cosine, unused", 0);
      }
      stats.scoredHits.increment();
      if (pinned.get(doc)) {
        return from("cosine of a pinned document", 1);
      }
      if (buried.get(doc)) {
        return from("cosine of a buried document", -1);
      }
      StoredVector vector = inSegment.known(doc);
      return vector == null ? Float.NaN : cosineWith(vector);
    }

    float encodedCosine(int doc) throws IOException {
      return cosineWith(inSegment.encoded(doc));
    }

    private float cosine(int doc) throws IOException {
      float known = knownCosine(doc);
      return Float.isNaN(known) ? encodedCosine(doc) : known;
    }

    private float cosineWith(StoredVector vector) {
      float cosine = vector == null ? Float.NaN : vector.cosine(scoring.query());
      if (Float.isNaN(cosine)) {
        stats.missingVectors.increment();
        return from("cosine, neutral: the document has no usable vector", scoring.neutral());
      }
      return from("cosine", cosine);
    }

    private float from(String origin, float cosine) {
      this.origin = origin;
      return cosine;
    }
  }

  private static Weight weightOf(Filter filter, SearchedShard shard) throws IOException {
    if (filter == null) {
      return null;
    }
    IndexSearcher searcher = shard.searcher();
    Query rewritten = searcher.rewrite(shard.toQuery(filter));
    return searcher.createWeight(rewritten, ScoreMode.COMPLETE_NO_SCORES, 1);
  }

  private Bits matches(Weight filter, LeafReaderContext segment) throws IOException {
    int documents = segment.reader().maxDoc();
    return access.asBits(filter == null ? null : filter.scorerSupplier(segment), documents);
  }
}
