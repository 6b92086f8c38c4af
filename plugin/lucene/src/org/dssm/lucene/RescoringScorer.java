package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.TwoPhaseIterator;
import org.apache.lucene.search.Weight;

/** Rescores another scorer's documents. That one can still skip those that are sure to lose. */
final class RescoringScorer extends VersionedScorer {
  private final Scorer ofText;
  private final Rescoring rescoring;

  RescoringScorer(Weight weight, Scorer ofText, Rescoring rescoring) {
    super(weight);
    this.ofText = ofText;
    this.rescoring = rescoring;
  }

  @Override
  public int docID() {
    return ofText.docID();
  }

  @Override
  public DocIdSetIterator iterator() {
    return ofText.iterator();
  }

  @Override
  public TwoPhaseIterator twoPhaseIterator() {
    return ofText.twoPhaseIterator();
  }

  @Override
  public float score() throws IOException {
    return rescoring.score(docID(), ofText.score());
  }

  @Override
  public int advanceShallow(int target) throws IOException {
    return ofText.advanceShallow(target);
  }

  @Override
  public float getMaxScore(int upTo) throws IOException {
    return rescoring.maxScore(ofText.getMaxScore(upTo));
  }

  @Override
  public void setMinCompetitiveScore(float leastScore) throws IOException {
    ofText.setMinCompetitiveScore(rescoring.leastTextScore(leastScore));
  }
}
