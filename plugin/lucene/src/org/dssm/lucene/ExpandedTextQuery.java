package org.dssm.lucene;

import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.BooleanClause.Occur;
import org.apache.lucene.search.BulkScorer;
import org.apache.lucene.search.DisjunctionMaxQuery;
import org.apache.lucene.search.Explanation;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.QueryVisitor;
import org.apache.lucene.search.ScoreMode;
import org.apache.lucene.search.Scorer;
import org.apache.lucene.search.Weight;

/**
 * Matches and scores as a {@code dis_max} of a text clause and the documents that expansion adds.
 * Those are few, so it slips them in among the text's matches, which then cost what they did alone.
 */
public final class ExpandedTextQuery extends Query {
  private final Query text;

  /** The engine never sees it, and so doesn't rewrite, hash and cache it over and over. */
  private final Query added;

  public ExpandedTextQuery(Query text, Query added) {
    this.text = text;
    this.added = added;
  }

  @Override
  public Query rewrite(IndexSearcher searcher) throws IOException {
    if (searcher.getClass() == IndexSearcher.class) { // A highlighter's, which knows this form.
      return asLucenesOwn();
    }
    Query rewritten = text.rewrite(searcher);
    return rewritten == text ? this : new ExpandedTextQuery(rewritten, added);
  }

  @Override
  public Weight createWeight(IndexSearcher searcher, ScoreMode mode, float boost)
      throws IOException {
    if (mode != ScoreMode.COMPLETE && mode != ScoreMode.TOP_SCORES) {
      return searcher.createWeight(searcher.rewrite(asLucenesOwn()), mode, boost);
    }
    Weight ofText = searcher.createWeight(text, mode, boost);
    IndexSearcher beside = WindowSearcher.withoutCache(searcher);
    Weight ofAdded = beside.createWeight(beside.rewrite(added), mode, boost);
    return new WrappingWeight(this, ofText, ofAdded) {
      @Override
      Wrapping in(LeafReaderContext segment) throws IOException {
        Scorer few = ofAdded.scorer(segment);
        return few == null ? null : new Adding(few);
      }

      @Override
      public Explanation explain(LeafReaderContext segment, int doc) throws IOException {
        List<Explanation> matching =
            Stream.of(ofText.explain(segment, doc), ofAdded.explain(segment, doc))
                .filter(Explanation::isMatch)
                .toList();
        double best =
            matching.stream().mapToDouble(one -> one.getValue().floatValue()).max().orElse(0);
        return matching.isEmpty()
            ? Explanation.noMatch("No matching clause")
            : Explanation.match((float) best, "max of:", matching);
      }
    };
  }

  private Query asLucenesOwn() {
    return new DisjunctionMaxQuery(List.of(text, added), 0);
  }

  private record Adding(Scorer added) implements Wrapping {
    @Override
    public Scorer around(Scorer text, Weight weight) throws IOException {
      return new AddingScorer(weight, text, added);
    }

    @Override
    public BulkScorer around(BulkScorer text) {
      return new AddingBulkScorer(text, added);
    }
  }

  @Override
  public void visit(QueryVisitor visitor) {
    text.visit(visitor.getSubVisitor(Occur.SHOULD, this));
  }

  @Override
  public String toString(String field) {
    return "(" + text.toString(field) + " | " + added.toString(field) + ")";
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof ExpandedTextQuery that
        && text.equals(that.text)
        && added.equals(that.added);
  }

  @Override
  public int hashCode() {
    return classHash() + text.hashCode();
  }
}
