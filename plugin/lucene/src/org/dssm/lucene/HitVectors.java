package org.dssm.lucene;

import java.io.IOException;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.StoredFields;
import org.dssm.core.model.Model;
import org.dssm.core.model.StoredVector;
import org.dssm.core.node.NodeServices;
import org.dssm.core.node.ShardKey;
import org.dssm.core.node.VectorCache;
import org.dssm.core.search.Scoring;

/** The vectors of one search's hits on one shard, for which it may encode for a limited time. */
final class HitVectors {
  private final ShardKey shard;
  private final Scoring.Vectors names;
  private final NodeServices node;
  private final SegmentAccess access;
  private final AtomicLong nanosLeft;

  HitVectors(
      ShardKey shard,
      Scoring.Vectors names,
      NodeServices node,
      SegmentAccess access,
      long budgetNanos) {
    this.shard = shard;
    this.names = names;
    this.node = node;
    this.access = access;
    nanosLeft = new AtomicLong(budgetNanos);
  }

  /** Whether this user's view of a segment lacks some of the model's fields. */
  boolean areHidden(LeafReader visible) throws IOException {
    return FieldSecurity.hidesAny(names.sourceFields(), visible, access.unwrap(visible));
  }

  /** Hits whose merits were kept count as if their vectors had been read again. */
  void countReused(LeafReader segment, int hits) {
    node.stats().reusedHits.add(hits);
    if (!VectorField.isMadeIn(segment, names.field())) {
      node.cache().hits.add(hits);
    }
  }

  /** For one thread. */
  final class InSegment {
    private final LeafReader readable;

    /** Null for a user who may not see all of the model's fields. */
    private final SegmentVectors shared;

    private StoredFields sources;
    private boolean wasCold;

    InSegment(LeafReader visible) throws IOException {
      if (areHidden(visible)) {
        readable = visible;
        shared = null;
      } else {
        readable = access.unwrap(visible);
        shared = new SegmentVectors(readable, shard.index(), names.field(), node.cache(), access);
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
          askToWarm();
        }
      } else if (!shared.wasStored()) {
        node.cache().hits.increment();
      }
      return vector;
    }

    /** Null for a user who may not see all of the model's fields. */
    VectorCache.Segment cached() {
      return shared == null ? null : shared.cached();
    }

    void askToWarm() {
      node.warmer().searchMetNewSegment(shard);
    }

    /**
     * For a document that may become a hit, in a segment that is {@link #cached}. They must be
     * asked for in order. Null if it can't be had in time.
     */
    StoredVector any(int doc) throws IOException {
      StoredVector vector = shared.known(doc);
      if (vector != null) {
        return vector;
      }
      wasCold = true;
      askToWarm();
      return nanosLeft.get() > 0 ? encoded(doc) : null;
    }

    /** Whether {@link #any} was asked for a vector that wasn't known. */
    boolean wasCold() {
      return wasCold;
    }

    /** For a hit that isn't {@link #known}, in any order. Null if it can't be had in time. */
    StoredVector encoded(int doc) throws IOException {
      Model model = node.models().get(names.model());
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
            ? SegmentVectors.encode(access.text(sources, doc, model.fields()), model)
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
