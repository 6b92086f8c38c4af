package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.QueryVisitor;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;
import org.dssm.core.node.NodeServices;
import org.dssm.core.node.ShardKey;
import org.dssm.core.search.Additions;

/** Matches a query's {@link Neighbours}. Each scores the base score times its cosine. */
public final class NeighbourQuery extends Query {
  private final Additions additions;
  private final ShardKey shard;
  private final SegmentAccess access;
  private final NodeServices node;

  /** By the ordinal of each segment. Every weight of one search must find the same. */
  private ScoredDocuments[] found;

  public NeighbourQuery(Additions additions, SearchedShard shard, NodeServices node) {
    this.additions = additions;
    this.shard = shard.key();
    this.access = shard.access();
    this.node = node;
  }

  @Override
  public Weight createWeight(IndexSearcher searcher, ScoreMode mode, float boost) {
    Neighbours neighbours =
        new Neighbours(additions, shard, searcher.getIndexReader(), access, node);
    return new VersionedWeight(this) {
      @Override
      Scorer scorerOf(LeafReaderContext segment) throws IOException {
        if (searcher instanceof WindowSearcher window && window.docs != null) {
          return neighbours.among(window, segment).scorer(this, boost);
        }
        return foundBy(neighbours)[segment.ord].scorer(this, boost);
      }

      @Override
      public Explanation explain(LeafReaderContext segment, int doc) throws IOException {
        Scorer near = scorerOf(segment);
        return near != null && near.iterator().advance(doc) == doc
            ? Explanation.match(near.score(), "dssm neighbour: base score * cosine")
            : Explanation.noMatch("not a dssm neighbour");
      }
    };
  }

  private synchronized ScoredDocuments[] foundBy(Neighbours neighbours) throws IOException {
    found = found == null ? neighbours.inEachSegment() : found;
    return found;
  }

  @Override
  public void visit(QueryVisitor visitor) {
    visitor.visitLeaf(this);
  }

  @Override
  public String toString(String field) {
    return "dssm_neighbours(" + additions.vectors().model() + ")";
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof NeighbourQuery that && additions.equals(that.additions);
  }

  @Override
  public int hashCode() {
    return additions.hashCode();
  }
}
