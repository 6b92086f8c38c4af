package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.TwoPhaseIterator;
import org.apache.lucene.search.Weight;

/**
 * Goes through a text's matches and a few added documents. One that is both gets its best score.
 */
final class AddingScorer extends VersionedScorer {
  private final Scorer text;
  private final Scorer added;
  private final DocIdSetIterator textCandidates;
  private final DocIdSetIterator addedDocuments;
  private final DocIdSetIterator candidates = new Candidates();

  /** Both are null if each of the text's candidates matches. */
  private final TwoPhaseIterator textCheck;

  private final TwoPhaseIterator check;

  private int doc = -1;
  private int textDoc = -1;
  private int addedDoc = -1;
  private boolean textMatches;

  AddingScorer(Weight weight, Scorer text, Scorer added) {
    super(weight);
    this.text = text;
    this.added = added;
    textCheck = text.twoPhaseIterator();
    textCandidates = textCheck == null ? text.iterator() : textCheck.approximation();
    addedDocuments = added.iterator();
    check = textCheck == null ? null : new Check();
  }

  @Override
  public int docID() {
    return doc;
  }

  @Override
  public DocIdSetIterator iterator() {
    return check == null ? candidates : TwoPhaseIterator.asDocIdSetIterator(check);
  }

  @Override
  public TwoPhaseIterator twoPhaseIterator() {
    return check;
  }

  @Override
  public float score() throws IOException {
    float ofText = textMatches ? text.score() : 0;
    return doc == addedDoc ? Math.max(ofText, added.score()) : ofText;
  }

  @Override
  public int advanceShallow(int target) throws IOException {
    return Math.min(endOfBlock(text, target), endOfBlock(added, target));
  }

  @Override
  public float getMaxScore(int upTo) throws IOException {
    return Math.max(
        textDoc <= upTo ? text.getMaxScore(upTo) : 0,
        addedDoc <= upTo ? added.getMaxScore(upTo) : 0);
  }

  @Override
  public void setMinCompetitiveScore(float leastScore) throws IOException {
    text.setMinCompetitiveScore(leastScore);
  }

  private static int endOfBlock(Scorer scorer, int target) throws IOException {
    if (scorer.docID() == DocIdSetIterator.NO_MORE_DOCS) {
      return DocIdSetIterator.NO_MORE_DOCS;
    }
    return scorer.docID() <= target ? scorer.advanceShallow(target) : scorer.docID() - 1;
  }

  private final class Candidates extends DocIdSetIterator {
    @Override
    public int docID() {
      return doc;
    }

    @Override
    public int nextDoc() throws IOException {
      textDoc = textDoc == doc ? textCandidates.nextDoc() : textDoc;
      addedDoc = addedDoc == doc ? addedDocuments.nextDoc() : addedDoc;
      return first();
    }

    @Override
    public int advance(int target) throws IOException {
      textDoc = textDoc < target ? textCandidates.advance(target) : textDoc;
      addedDoc = addedDoc < target ? addedDocuments.advance(target) : addedDoc;
      return first();
    }

    @Override
    public long cost() {
      return textCandidates.cost() + addedDocuments.cost();
    }

    private int first() {
      doc = Math.min(textDoc, addedDoc);
      textMatches = textDoc == doc;
      return doc;
    }
  }

  private final class Check extends TwoPhaseIterator {
    Check() {
      super(candidates);
    }

    @Override
    public boolean matches() throws IOException {
      textMatches = textDoc == doc && textCheck.matches();
      return textMatches || addedDoc == doc;
    }

    @Override
    public float matchCost() {
      return textCheck.matchCost();
    }
  }
}
