package org.dssm.lucene;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.ReaderUtil;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.search.DoubleValues;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Weight;
import org.apache.lucene.util.Bits;
import org.dssm.core.Stats;
import org.dssm.core.clicks.Clicks;
import org.dssm.core.deployment.Filter;
import org.dssm.core.model.Curve;
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.NumericField;
import org.dssm.core.model.ScoringRule;
import org.dssm.core.model.Signal;
import org.dssm.core.model.StoredVector;
import org.dssm.core.node.KeyCache;
import org.dssm.core.node.NodeServices;
import org.dssm.core.node.QueryCache;
import org.dssm.core.node.ShardKey;
import org.dssm.core.search.Scoring;
import org.dssm.core.search.Search;

/** Scores one shard's documents, and explains those scores, for both the window and every match. */
public final class ShardScorer {
  /** All that the signals of a hit depend on, beside its document. */
  private record Key(
      ShardKey shard,
      Scoring.Vectors vectors,
      EncodedQuery query,
      ScoringRule rule,
      Scoring.ClickSource clicks,
      boolean hasPopularity) {}

  private final ShardKey shard;
  private final Scoring scoring;
  private final Stats stats;
  private final SegmentAccess access;
  private final HitVectors vectors;
  private final Weight pin;
  private final Weight bury;
  private final List<SearchedShard.Numbers> numericFields = new ArrayList<>();

  private final Clicks.Popularity popularity;
  private final KeyCache keyCache;
  private final QueryCache queryCache;

  private ShardScorer(Scoring scoring, SearchedShard shard, NodeServices node, long budgetNanos)
      throws IOException {
    this.shard = shard.key();
    this.scoring = scoring;
    stats = node.stats();
    access = shard.access();
    vectors = new HitVectors(this.shard, scoring.vectors(), node, access, budgetNanos);
    keyCache = node.keys();
    queryCache = node.queries();
    Clicks clicks = node.models().clicks(scoring.clicks().table(), scoring.vectors().model());
    // A node that has just started has yet to load them. No document is popular until then.
    popularity =
        clicks == null ? Clicks.Popularity.NONE : clicks.popularity(scoring.clicks().context());
    pin = weightOf(scoring.pin(), shard);
    bury = weightOf(scoring.bury(), shard);
    for (NumericField field : scoring.rule().numeric()) {
      numericFields.add(shard.numbers(field.name()));
    }
  }

  /**
   * The scorer of one search on one shard. If a pin or bury filter doesn't fit this index, the
   * shard keeps BM25's order, which respects both.
   *
   * <p>A window is encoded whole, however long that takes, or its pages would not join up.
   */
  public static ShardScorer of(
      List<Scoring> scorings, SearchedShard shard, NodeServices node, int window)
      throws IOException {
    Scoring scoring = Scoring.of(shard.key().index().name(), scorings);
    long budgetNanos = window == Search.EVERY_MATCH ? node.budgetNanos() : Long.MAX_VALUE;
    try {
      return new ShardScorer(scoring, shard, node, budgetNanos);
    } catch (RuntimeException e) {
      node.stats().shardErrors.increment();
      node.stats().warn("a pin or bury filter can't run, so searches keep BM25's order", e);
      return new ShardScorer(Scoring.byBm25(scoring.indexes()), shard, node, budgetNanos);
    }
  }

  Curve curve() {
    return scoring.curve();
  }

  SegmentAccess access() {
    return access;
  }

  Segment segment(LeafReaderContext segment) throws IOException {
    return new Segment(segment, null);
  }

  /** The text scores of a window, whose documents are in order. {@code boost} is in their BM25. */
  float[] window(int[] docs, float[] bm25, IndexSearcher searcher, float boost) throws IOException {
    Key key =
        new Key(
            shard,
            scoring.vectors(),
            scoring.query(),
            scoring.rule(),
            scoring.clicks(),
            popularity != Clicks.Popularity.NONE);
    QueryCache.Visit visit = queryCache.new Visit(key, scoring.query(), scoring.clicks().context());
    float[] scores = bm25.clone();
    for (int i = 0; i < docs.length; ) {
      LeafReaderContext leaf = segmentOf(docs[i], searcher);
      SegmentReader unwrapped = access.unwrap(leaf.reader());
      KeptMerits kept = seesAll(leaf.reader()) ? new KeptMerits(visit, unwrapped) : null;
      Segment segment = new Segment(leaf, kept);
      int end = leaf.docBase + unwrapped.maxDoc();
      for (; i < docs.length && docs[i] < end; i++) {
        if (bm25[i] > 0) {
          scores[i] = boost * segment.score(docs[i] - leaf.docBase, bm25[i] / boost);
        }
      }
      if (kept != null) {
        kept.save();
        vectors.countReused(unwrapped, kept.reused());
      }
    }
    visit.save();
    return scores;
  }

  static LeafReaderContext segmentOf(int doc, IndexSearcher searcher) {
    List<LeafReaderContext> segments = searcher.getIndexReader().leaves();
    return segments.get(ReaderUtil.subIndex(doc, segments));
  }

  /** A user whose role hides the text or the key has other merits, and shares none. */
  private boolean seesAll(LeafReader visible) throws IOException {
    String idField = scoring.clicks().idField();
    return !vectors.areHidden(visible)
        && (idField == null || !FieldSecurity.hides(idField, visible, access.unwrap(visible)));
  }

  /** Its documents must be asked for in order. */
  final class Segment {
    final int docBase;
    private final LeafReader reader;
    private final Bits pinned;
    private final Bits buried;
    private final List<DoubleValues> numbers = new ArrayList<>();

    /** May be null. */
    private final KeptMerits kept;

    /** Null until a merit must be worked out. */
    private HitVectors.InSegment inSegment;

    /** The same, and also if no click could count. */
    private SegmentKeys keys;

    private Segment(LeafReaderContext segment, KeptMerits kept) throws IOException {
      this.kept = kept;
      docBase = segment.docBase;
      reader = segment.reader();
      pinned = matches(pin, segment);
      buried = matches(bury, segment);
      for (SearchedShard.Numbers field : numericFields) {
        numbers.add(field.in(segment));
      }
    }

    float score(int doc, float bm25) throws IOException {
      return curve().score(bm25, merit(doc).total());
    }

    Explanation explain(int doc, Explanation bm25) throws IOException {
      return merit(doc).explain(scoring, bm25);
    }

    /** The document's value in each numeric field, or NaN. */
    private double[] numbers(int doc) throws IOException {
      double[] values = new double[numbers.size()];
      for (int i = 0; i < values.length; i++) {
        DoubleValues field = numbers.get(i);
        values[i] = field.advanceExact(doc) ? field.doubleValue() : Double.NaN;
      }
      return values;
    }

    private Merit merit(int doc) throws IOException {
      if (curve().weight() == 0) {
        return Merit.fixed(0, "merit, unused");
      }
      stats.scoredHits.increment();
      if (pinned.get(doc)) {
        return Merit.fixed(scoring.rule().largestMerit(), "merit of a pinned document");
      }
      if (buried.get(doc)) {
        return Merit.fixed(0, "merit of a buried document");
      }
      float known = kept == null ? Float.NaN : kept.get(doc);
      return Float.isNaN(known)
          ? bySignals(doc)
          : Merit.fixed(scoring.rule().plusNumbers(known, numbers(doc)), "merit");
    }

    private Merit bySignals(int doc) throws IOException {
      if (inSegment == null) {
        inSegment = vectors.new InSegment(reader);
        keys =
            readsKeys()
                ? SegmentKeys.of(reader, scoring.clicks().idField(), access, keyCache)
                : null;
      }
      StoredVector known = inSegment.known(doc);
      StoredVector vector = usable(known == null ? inSegment.encoded(doc) : known);
      long key = keys == null ? KeyCache.UNKNOWN : keys.hash(doc);
      Signal.Hit hit = Signal.Hit.of(scoring.query(), vector, key, popularity);
      float ofSignals = scoring.rule().ofSignals(hit);

      String origin = "merit";
      if (vector == null) {
        stats.missingVectors.increment();
        origin = "merit, with neutral signals: the document has no usable vector";
      } else if (known != null && kept != null) { // Any other vector may be a stand-in.
        kept.put(doc, ofSignals);
      }
      double[] values = numbers(doc);
      return new Merit(scoring.rule().plusNumbers(ofSignals, values), origin, hit, values);
    }

    /** Null if it is none that the query's can be compared with. */
    private StoredVector usable(StoredVector vector) {
      return vector != null && vector.holds(scoring.query().vector().length) ? vector : null;
    }
  }

  private boolean readsKeys() {
    boolean hasClicks =
        popularity != Clicks.Popularity.NONE || !scoring.query().clicked().isEmpty();
    return hasClicks && scoring.rule().readsKeys();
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
