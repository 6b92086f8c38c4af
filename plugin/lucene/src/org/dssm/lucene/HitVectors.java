package org.dssm.plugin;

import java.io.IOException;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.StoredFields;
import org.dssm.model.Model;
import org.dssm.model.StoredVector;
import org.opensearch.common.lucene.Lucene;
import org.opensearch.common.settings.Setting;
import org.opensearch.common.unit.TimeValue;
import org.opensearch.core.index.shard.ShardId;

/** The vectors of one search's hits on one shard, for which it may encode for a limited time. */
final class HitVectors {
  static final Setting<TimeValue> BUDGET =
      Setting.timeSetting(
          "dssm.encoding_budget",
          TimeValue.timeValueMillis(12),
          TimeValue.ZERO,
          Setting.Property.NodeScope,
          Setting.Property.Dynamic);

  private final ShardId shard;
  private final Scoring scoring;
  private final NodeServices node;
  private final AtomicLong nanosLeft;

  HitVectors(ShardId shard, Scoring scoring, NodeServices node) {
    this.shard = shard;
    this.scoring = scoring;
    this.node = node;
    nanosLeft = new AtomicLong(node.budget().nanos());
  }

  /** For one thread. */
  final class InSegment {
    private final LeafReader readable;

    /** Null for a user who may not see all of the model's fields. */
    private final SegmentVectors shared;

    private StoredFields sources;

    InSegment(LeafReader visible) throws IOException {
      LeafReader segment = Lucene.segmentReader(visible);
      if (FieldSecurity.hidesAny(scoring.sourceFields(), visible, segment)) {
        readable = visible;
        shared = null;
      } else {
        readable = segment;
        shared = new SegmentVectors(segment, shard.getIndex(), scoring.field(), node.cache());
      }
    }

    /** Null if the hit must be encoded. Hits must be asked for in order. */
    StoredVector known(int doc) throws IOException {
      if (shared == null) {
        node.stats().restrictedHits.increment();
        return null;
      }
      StoredVector vector = shared.known(doc);
      if (vector == null) {
        node.cache().misses.increment();
        if (doc >= shared.cached().warmedUpTo) {
          node.warmer().searchMetNewSegment(shard);
        }
      } else if (!shared.wasStored()) {
        node.cache().hits.increment();
      }
      return vector;
    }

    /** For a hit that isn't {@link #known}, in any order. Null if it can't be had in time. */
    StoredVector encoded(int doc) throws IOException {
      Model model = node.models().get(scoring.model());
      if (model == null) {
        return secondBest(doc);
      }
      if (nanosLeft.get() <= 0) {
        node.stats().overBudget.increment();
        return secondBest(doc);
      }
      long start = System.nanoTime();
      try {
        sources = sources == null ? readable.storedFields() : sources;
        return shared == null
            ? SegmentVectors.encode(SourceText.of(sources, doc, model.fields()), model)
            : shared.make(doc, sources, model);
      } catch (IOException | RuntimeException e) {
        node.stats().shardErrors.increment();
        node.stats().warn("a hit could not be encoded, and got the neutral cosine", e);
        return null;
      } finally {
        nanosLeft.addAndGet(start - System.nanoTime());
      }
    }

    /** A vector that came in the source is nearly always fresh, and so beats the neutral cosine. */
    private StoredVector secondBest(int doc) throws IOException {
      return shared == null ? null : shared.unchecked(doc);
    }
  }
}
