package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.search.BulkScorer;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.LeafCollector;
import org.apache.lucene.search.Scorable;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.util.Bits;

/** Collects a few added documents among a text's matches. One that is both gets its best score. */
final class AddingBulkScorer extends BulkScorer {
  private final BulkScorer text;
  private final Scorer added;
  private final DocIdSetIterator addedDocuments;
  private final Between between = new Between();
  private int nextAdded = -1;

  AddingBulkScorer(BulkScorer text, Scorer added) {
    this.text = text;
    this.added = added;
    addedDocuments = added.iterator();
  }

  @Override
  public int score(LeafCollector collector, Bits accepted, int min, int max) throws IOException {
    if (nextAdded < min) {
      nextAdded = addedDocuments.advance(min);
    }
    between.collector = collector;
    between.accepted = accepted;
    collector.setScorer(between);
    int nextOfText = text.score(between, accepted, min, max);
    between.collectAddedBefore(max);
    return Math.min(nextOfText, nextAdded);
  }

  @Override
  public long cost() {
    return text.cost() + addedDocuments.cost();
  }

  /** Collects for the text's scorer, and scores for the search's collector. */
  private final class Between extends VersionedScorable implements LeafCollector {
    LeafCollector collector;
    Bits accepted;
    private Scorable textScores;
    private float leastScore;
    private boolean isOfText;

    @Override
    public void setScorer(Scorable scores) throws IOException {
      textScores = scores;
      setMinCompetitiveScore(leastScore);
    }

    @Override
    public void collect(int ofText) throws IOException {
      collectAddedBefore(ofText);
      doc = ofText;
      isOfText = true;
      collector.collect(doc);
      if (nextAdded == doc) {
        nextAdded = addedDocuments.nextDoc();
      }
    }

    void collectAddedBefore(int end) throws IOException {
      for (; nextAdded < end; nextAdded = addedDocuments.nextDoc()) {
        if (accepted == null || accepted.get(nextAdded)) {
          doc = nextAdded;
          isOfText = false;
          collector.collect(doc);
        }
      }
    }

    @Override
    public float score() throws IOException {
      float ofText = isOfText ? textScores.score() : 0;
      return doc == nextAdded ? Math.max(ofText, added.score()) : ofText;
    }

    /** Where the text skips an added document, its score could not have won anyway. */
    @Override
    public void setMinCompetitiveScore(float score) throws IOException {
      leastScore = score;
      if (textScores != null && score > 0) {
        textScores.setMinCompetitiveScore(score);
      }
    }
  }
}
