package org.dssm.lucene;

import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.QueryVisitor;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;

/** Stands in for the text clause among a team's rules, and gives the window its new text scores. */
public final class TextClauseQuery extends Query {
  @Override
  public Weight createWeight(IndexSearcher searcher, ScoreMode mode, float boost) {
    WindowSearcher window = (WindowSearcher) searcher;
    return new VersionedWeight(this) {
      @Override
      Scorer scorerOf(LeafReaderContext segment) {
        ScoredDocuments documents = new ScoredDocuments();
        int end = window.endOf(segment);
        for (int i = window.positionOf(segment.docBase); i < end; i++) {
          if (!Float.isNaN(window.textScores[i])) {
            documents.add(window.docs[i] - segment.docBase, window.textScores[i]);
          }
        }
        return documents.scorer(this, boost);
      }

      @Override
      public Explanation explain(LeafReaderContext segment, int doc) {
        return Explanations.times(boost, "boost", window.textExplanation);
      }
    };
  }

  @Override
  public void visit(QueryVisitor visitor) {
    visitor.visitLeaf(this);
  }

  @Override
  public String toString(String field) {
    return "dssm_text";
  }

  @Override
  public boolean equals(Object other) {
    return this == other;
  }

  @Override
  public int hashCode() {
    return classHash();
  }
}
