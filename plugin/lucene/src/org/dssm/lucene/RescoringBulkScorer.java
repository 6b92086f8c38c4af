package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.BulkScorer;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.LeafCollector;
import org.apache.lucene.search.Scorable;
import org.apache.lucene.util.Bits;

/** Rescores the documents of a query's own bulk scorer. */
final class RescoringBulkScorer extends BulkScorer {
  private final BulkScorer ofOriginal;
  private final Rescoring rescoring;

  RescoringBulkScorer(BulkScorer ofOriginal, Rescoring rescoring) {
    this.ofOriginal = ofOriginal;
    this.rescoring = rescoring;
  }

  @Override
  public int score(LeafCollector collector, Bits accepted, int min, int max) throws IOException {
    return ofOriginal.score(new Between(collector), accepted, min, max);
  }

  @Override
  public long cost() {
    return ofOriginal.cost();
  }

  /** Collects for the original scorer, and scores for the search's collector. */
  private final class Between extends VersionedScorable implements LeafCollector {
    private final LeafCollector collector;
    private Scorable originalScores;

    Between(LeafCollector collector) {
      this.collector = collector;
    }

    @Override
    public void setScorer(Scorable scores) throws IOException {
      originalScores = scores;
      collector.setScorer(this);
    }

    @Override
    public void collect(int collected) throws IOException {
      doc = collected;
      collector.collect(collected);
    }

    @Override
    public DocIdSetIterator competitiveIterator() throws IOException {
      return collector.competitiveIterator();
    }

    @Override
    public float score() throws IOException {
      return rescoring.score(doc, originalScores.score());
    }

    @Override
    public void setMinCompetitiveScore(float leastScore) throws IOException {
      originalScores.setMinCompetitiveScore(rescoring.leastOriginal(leastScore));
    }
  }
}
