package org.dssm.plugin;

import java.io.IOException;
import java.util.List;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Weight;
import org.apache.lucene.util.Bits;
import org.dssm.model.Mix;
import org.dssm.model.StoredVector;
import org.opensearch.common.lucene.Lucene;
import org.opensearch.common.lucene.search.function.LeafScoreFunction;
import org.opensearch.core.index.shard.ShardId;
import org.opensearch.index.query.QueryBuilder;
import org.opensearch.index.query.QueryShardContext;
import org.opensearch.index.query.Rewriteable;

/** Scores one shard's documents, and explains those scores, for both the window and every match. */
final class ShardScorer {
  private final Scoring scoring;
  private final Stats stats;
  private final HitVectors vectors;
  private final Weight pin;
  private final Weight bury;

  private ShardScorer(Scoring scoring, QueryShardContext context, NodeServices node)
      throws IOException {
    this.scoring = scoring;
    stats = node.stats();
    vectors = new HitVectors(new ShardId(context.index(), context.getShardId()), scoring, node);
    pin = filter(scoring.pin(), context);
    bury = filter(scoring.bury(), context);
  }

  /**
   * If a pin or bury filter doesn't fit this index, the shard keeps BM25's order, which respects
   * both.
   */
  static ShardScorer of(List<Scoring> scorings, QueryShardContext context, NodeServices node)
      throws IOException {
    Scoring scoring = Scoring.of(context.index().getName(), scorings);
    try {
      return new ShardScorer(scoring, context, node);
    } catch (RuntimeException e) {
      node.stats().shardErrors.increment();
      node.stats().warn("a pin or bury filter can't run, so searches keep BM25's order", e);
      return new ShardScorer(
          Scoring.constant(scoring.indexes(), scoring.neutralFactor()), context, node);
    }
  }

  Mix mix() {
    return scoring.mix();
  }

  Segment segment(LeafReaderContext segment) throws IOException {
    return new Segment(segment);
  }

  /** Its documents must be asked for in order, but by {@link #encodedCosine}. */
  final class Segment extends LeafScoreFunction {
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

    @Override
    public double score(int doc, float bm25) throws IOException {
      return mix().score(bm25, cosine(doc));
    }

    @Override
    public Explanation explainScore(int doc, Explanation bm25) throws IOException {
      Mix mix = mix();
      float cosine = cosine(doc);
      String rule =
          (mix.scale() == 1 ? "" : mix.scale() + " (to level the indexes) * ")
              + "exp(weight * (1 + cosine))";
      Explanation factor =
          Explanation.match(
              mix.factor(cosine),
              "dssm model " + scoring.model() + ": " + rule + ", from:",
              Explanation.match(mix.weight(), "weight"),
              Explanation.match(cosine, origin));
      return Explanation.match(
          mix.score(bm25.getValue().floatValue(), cosine), "product of:", bm25, factor);
    }

    /** NaN if the document must be encoded. */
    float knownCosine(int doc) throws IOException {
      if (mix().weight() == 0) {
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

  private static Weight filter(QueryBuilder filter, QueryShardContext context) throws IOException {
    if (filter == null) {
      return null;
    }
    IndexSearcher searcher = context.searcher();
    // Not context.toQuery, which would forget the named queries of the search itself.
    return searcher.createWeight(
        searcher.rewrite(Rewriteable.rewrite(filter, context, true).toQuery(context)),
        ScoreMode.COMPLETE_NO_SCORES,
        1);
  }

  private static Bits matches(Weight filter, LeafReaderContext segment) throws IOException {
    return Lucene.asSequentialAccessBits(
        segment.reader().maxDoc(), filter == null ? null : filter.scorerSupplier(segment));
  }
}
