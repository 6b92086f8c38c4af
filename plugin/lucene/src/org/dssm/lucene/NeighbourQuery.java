package org.dssm.lucene;

import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.QueryVisitor;
import org.apache.lucene.search.ScoreMode;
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

  /** By the ordinal of each segment, since a pre-query and its search both ask for them. */
  private final Map<Integer, ScoredDocuments> found = new ConcurrentHashMap<>();

  public NeighbourQuery(Additions additions, SearchedShard shard, NodeServices node) {
    this.additions = additions;
    this.shard = shard.key();
    this.access = shard.access();
    this.node = node;
  }

  @Override
  public Weight createWeight(IndexSearcher searcher, ScoreMode mode, float boost) {
    HitVectors vectors =
        new HitVectors(shard, additions.vectors(), node, access, node.budgetNanos());
    Neighbours neighbours = new Neighbours(additions, vectors, searcher.getIndexReader().maxDoc());
    return new VersionedWeight(this, boost) {
      @Override
      ScoredDocuments documents(LeafReaderContext segment) throws IOException {
        if (searcher instanceof WindowSearcher window && window.docs != null) {
          return neighbours.among(window, segment);
        }
        if (!found.containsKey(segment.ord)) {
          found.put(segment.ord, neighbours.in(segment.reader()));
        }
        return found.get(segment.ord).fromTheStart();
      }

      @Override
      public Explanation explain(LeafReaderContext segment, int doc) throws IOException {
        ScoredDocuments near = documents(segment);
        return near.advance(doc) == doc
            ? Explanation.match(boost * near.score(), "dssm neighbour: base score * cosine")
            : Explanation.noMatch("not a dssm neighbour");
      }

      @Override
      public boolean isCacheable(LeafReaderContext segment) {
        return false;
      }
    };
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
