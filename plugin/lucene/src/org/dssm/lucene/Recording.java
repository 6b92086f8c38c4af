package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.ScorerSupplier;
import org.apache.lucene.search.TwoPhaseIterator;
import org.apache.lucene.search.Weight;

/**
 * What a pre-query matched in one segment, so that the search itself needn't run the query again.
 *
 * <p>It may lack matches that score below a <em>floor</em>, which only rises. A replay uses it for
 * as long as the search wants none of those, and no score that it lacks. From there on it runs the
 * query after all.
 */
final class Recording {
  static final float UNSCORED = Float.NaN;
  private static final float CHECKED_LAST = 1e6f;

  private final ScoredDocuments matches = new ScoredDocuments();

  /** For each match that was found under a floor, that floor. */
  private final ScoredDocuments floors = new ScoredDocuments();

  private float floor;
  private boolean lacksScores;

  Recording(float floor) {
    this.floor = floor;
  }

  void add(int doc, float score) {
    matches.add(doc, score);
    lacksScores |= Float.isNaN(score);
    if (floor > 0) {
      floors.add(doc, floor);
    }
  }

  /** Holds for all that comes after the last match. */
  void raiseFloor(float to) {
    floor = Math.max(floor, to);
  }

  /** Scores as {@code recorded} does in this segment. Null if nothing matches. */
  Scorer replay(Weight recorded, LeafReaderContext segment) {
    return matches.isEmpty() && floor == 0 ? null : new Replay(recorded, segment);
  }

  private final class Replay extends VersionedScorer {
    private final Weight recorded;
    private final LeafReaderContext segment;
    private final ScoredDocuments.Reading found = matches.new Reading();
    private final ScoredDocuments.Reading foundUnder = floors.new Reading();
    private final DocIdSetIterator documents = new Documents();

    /**
     * Null if there can be no rerun. The engine asks it only of documents that pass its filters.
     */
    private final TwoPhaseIterator check = floor > 0 || lacksScores ? new Check() : null;

    private float leastWanted;
    private int doc = -1;

    /** They are null until the recording falls short. */
    private Scorer rerun;

    private DocIdSetIterator rerunDocuments;
    private TwoPhaseIterator rerunCheck;

    Replay(Weight recorded, LeafReaderContext segment) {
      super(recorded);
      this.recorded = recorded;
      this.segment = segment;
      foundUnder.nextDoc();
    }

    @Override
    public int docID() {
      return doc;
    }

    @Override
    public DocIdSetIterator iterator() {
      return check == null ? documents : TwoPhaseIterator.asDocIdSetIterator(check);
    }

    @Override
    public TwoPhaseIterator twoPhaseIterator() {
      return check;
    }

    @Override
    public float score() throws IOException {
      if (rerun == null) {
        if (!Float.isNaN(found.score())) {
          return found.score();
        }
        startRerun();
        rerunDocuments.advance(doc);
        check.matches();
      }
      return rerun.score();
    }

    @Override
    public float getMaxScore(int upTo) {
      return Float.MAX_VALUE;
    }

    @Override
    public void setMinCompetitiveScore(float leastScore) throws IOException {
      leastWanted = leastScore;
      if (rerun != null) {
        rerun.setMinCompetitiveScore(leastScore);
      }
    }

    /** Any match that the recording lacks before this one scores less than the result. */
    private float floorBefore(int next) {
      if (next < foundUnder.docID()) {
        return 0;
      }
      if (next == DocIdSetIterator.NO_MORE_DOCS) {
        return floor;
      }
      if (next > foundUnder.docID()) {
        foundUnder.advance(next);
      }
      return foundUnder.score();
    }

    private void startRerun() throws IOException {
      ScorerSupplier supplier = recorded.scorerSupplier(segment);
      if (supplier == null) {
        rerunDocuments = DocIdSetIterator.empty();
        return;
      }
      supplier.setTopLevelScoringClause();
      rerun = supplier.get(Long.MAX_VALUE);
      rerunCheck = rerun.twoPhaseIterator();
      rerunDocuments = rerunCheck == null ? rerun.iterator() : rerunCheck.approximation();
      if (leastWanted > 0) {
        rerun.setMinCompetitiveScore(leastWanted);
      }
    }

    private final class Check extends TwoPhaseIterator {
      Check() {
        super(documents);
      }

      @Override
      public boolean matches() throws IOException {
        return rerunCheck == null || rerunCheck.matches();
      }

      @Override
      public float matchCost() {
        return CHECKED_LAST;
      }
    }

    private final class Documents extends DocIdSetIterator {
      @Override
      public int docID() {
        return doc;
      }

      @Override
      public int nextDoc() throws IOException {
        return advance(doc + 1);
      }

      @Override
      public int advance(int target) throws IOException {
        if (rerunDocuments == null) {
          doc = found.advance(target);
          if (floorBefore(doc) <= leastWanted) {
            return doc;
          }
          startRerun();
        }
        boolean isNext = target == rerunDocuments.docID() + 1;
        doc = isNext ? rerunDocuments.nextDoc() : rerunDocuments.advance(target);
        return doc;
      }

      @Override
      public long cost() {
        return found.cost() + 1;
      }
    }
  }
}
