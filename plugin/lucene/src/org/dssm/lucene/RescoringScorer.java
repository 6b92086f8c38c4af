package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.TwoPhaseIterator;
import org.apache.lucene.search.Weight;

/** Rescores another scorer's documents. That one can still skip those that are sure to lose. */
final class RescoringScorer extends VersionedScorer {
  private final Scorer ofOriginal;
  private final Rescoring rescoring;

  RescoringScorer(Weight weight, Scorer ofOriginal, Rescoring rescoring) {
    super(weight);
    this.ofOriginal = ofOriginal;
    this.rescoring = rescoring;
  }

  @Override
  public int docID() {
    return ofOriginal.docID();
  }

  @Override
  public DocIdSetIterator iterator() {
    return ofOriginal.iterator();
  }

  @Override
  public TwoPhaseIterator twoPhaseIterator() {
    return ofOriginal.twoPhaseIterator();
  }

  @Override
  public float score() throws IOException {
    return rescoring.score(docID(), ofOriginal.score());
  }

  @Override
  public int advanceShallow(int target) throws IOException {
    return ofOriginal.advanceShallow(target);
  }

  @Override
  public float getMaxScore(int upTo) throws IOException {
    return rescoring.maxScore(ofOriginal.getMaxScore(upTo));
  }

  @Override
  public void setMinCompetitiveScore(float leastScore) throws IOException {
    ofOriginal.setMinCompetitiveScore(rescoring.leastOriginal(leastScore));
  }
}
