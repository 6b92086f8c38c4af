package org.dssm.lucene;

import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.apache.lucene.queryparser.classic.ParseException;
import org.apache.lucene.queryparser.classic.QueryParser;
import org.apache.lucene.queryparser.simple.SimpleQueryParser;
import org.apache.lucene.search.BooleanClause;
import org.apache.lucene.search.BooleanQuery;
import org.apache.lucene.search.BoostQuery;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.QueryVisitor;
import org.dssm.core.query.QuerySyntax.Joint;
import org.dssm.core.query.QuerySyntax.Kind;
import org.dssm.core.query.QuerySyntax.Term;

/**
 * Has the engine's own parsers list the terms of a query string, in place of building its query.
 * The twin of query/query_strings.py.
 */
public final class QueryStrings {
  /** Past either limit a query string is not read, since the parsers go as deep as it does. */
  private static final int MAX_CHARACTERS = 32_000;

  private static final int MAX_GROUPS = 200;
  private static final Term FILTER = new Term("", Kind.FILTER, "", 1, Joint.NONE);

  private final List<Term> terms = new ArrayList<>();

  private QueryStrings() {}

  /** Of a {@code query_string}, under its option {@code escape}. An invalid one has none. */
  public static List<Term> termsOf(String written, boolean escape) {
    String query = escape ? QueryParser.escape(written) : written;
    if (isTooLarge(query)) {
      return List.of();
    }
    QueryStrings parse = new QueryStrings();
    try {
      parse.new Classic().parse(query);
      return parse.terms;
    } catch (ParseException invalid) {
      return List.of();
    }
  }

  /** Of a {@code simple_query_string}. {@code negates} says whether its flags allow exclusions. */
  public static List<Term> simpleTermsOf(String query, boolean negates) {
    if (isTooLarge(query)) {
      return List.of();
    }
    QueryStrings parse = new QueryStrings();
    try {
      Query parsed = parse.new Simple(negates ? -1 : ~SimpleQueryParser.NOT_OPERATOR).parse(query);
      parsed.visit(parse.new Operators(false, Joint.NONE));
      return parse.terms;
    } catch (IndexSearcher.TooManyClauses tooLong) {
      return List.of();
    }
  }

  private static boolean isTooLarge(String query) {
    return query.codePointCount(0, query.length()) > MAX_CHARACTERS
        || query.chars().filter(character -> character == '(').count() > MAX_GROUPS;
  }

  private Query found(String field, String written, Kind kind) {
    String text = kind == Kind.WILDCARD ? written.replaceAll("^\\*+|(?<!\\*)\\*++$", "") : written;
    boolean isFilter = kind != Kind.PHRASE && text.isEmpty() || field.equals("_exists_");
    terms.add(isFilter ? FILTER : new Term(text, kind, field, 1, Joint.NONE));
    return new From(terms.size() - 1);
  }

  private void change(int from, int to, UnaryOperator<Term> change) {
    terms.subList(from, to).replaceAll(change);
  }

  private void join(int at, Joint joint) {
    Term term = terms.get(at);
    if (joint != Joint.NONE && term.joint() != Joint.AND) {
      terms.set(at, new Term(term.text(), term.kind(), term.field(), term.boost(), joint));
    }
  }

  /** Stands for the terms from this one on, in the query that a parser builds. */
  private static final class From extends Query {
    final int first;

    From(int first) {
      this.first = first;
    }

    @Override
    public void visit(QueryVisitor visitor) {
      visitor.visitLeaf(this);
    }

    @Override
    public String toString(String field) {
      return "term " + first;
    }

    @Override
    public boolean equals(Object other) {
      return this == other;
    }

    @Override
    public int hashCode() {
      return first;
    }
  }

  private final class Classic extends QueryParser {
    /** The parser keeps its own names for these to itself. */
    private static final int CONJ_AND = 1, CONJ_OR = 2, MOD_NOT = 10, MOD_REQ = 11;

    private final Map<List<BooleanClause>, Query> groups = new IdentityHashMap<>();

    Classic() {
      super("", null);
      setSplitOnWhitespace(true);
    }

    @Override
    protected Query getFieldQuery(String field, String text, boolean quoted) {
      boolean isRange = text.length() > 1 && (text.startsWith("<") || text.startsWith(">"));
      return found(field, isRange ? "" : text, Kind.WORD);
    }

    @Override
    protected Query getFieldQuery(String field, String text, int slop) {
      return found(field, text, Kind.PHRASE);
    }

    @Override
    protected Query getPrefixQuery(String field, String text) {
      return found(field, text, Kind.WILDCARD);
    }

    @Override
    protected Query getWildcardQuery(String field, String written) {
      return found(field, written.replaceAll("(?s)\\\\(.)", "$1"), Kind.WILDCARD);
    }

    @Override
    protected Query getFuzzyQuery(String field, String text, float similarity) {
      return found(field, text, Kind.FUZZY);
    }

    @Override
    protected Query getRegexpQuery(String field, String expression) {
      return found(field, "", Kind.FILTER);
    }

    @Override
    protected Query getRangeQuery(String field, String from, String to, boolean low, boolean high) {
      return found(field, "", Kind.FILTER);
    }

    /** It is called as soon as a clause has been read, so that clause has the last terms. */
    @Override
    protected void addClause(List<BooleanClause> group, int conjunction, int modifier, Query read) {
      double boost = 1;
      Query clause = read;
      for (; clause instanceof BoostQuery boosted; clause = boosted.getQuery()) {
        boost *= boosted.getBoost();
      }
      int first = ((From) clause).first;
      groups.putIfAbsent(group, clause);

      double factor = boost;
      change(
          first,
          terms.size(),
          term ->
              modifier == MOD_NOT
                  ? FILTER
                  : new Term(
                      term.text(), term.kind(), term.field(), term.boost() * factor, term.joint()));
      join(first, conjunction == CONJ_OR ? Joint.OR : Joint.NONE);
      join(first, conjunction == CONJ_AND || modifier == MOD_REQ ? Joint.AND : Joint.NONE);
    }

    @Override
    protected Query getBooleanQuery(List<BooleanClause> group) {
      return groups.get(group);
    }
  }

  private final class Simple extends SimpleQueryParser {
    Simple(int flags) {
      super(null, Map.of("", 1f), flags);
    }

    @Override
    protected Query newDefaultQuery(String text) {
      return found("", text, Kind.WORD);
    }

    @Override
    protected Query newPhraseQuery(String text, int slop) {
      return found("", text, Kind.PHRASE);
    }

    @Override
    protected Query newPrefixQuery(String text) {
      return found("", text, Kind.WILDCARD);
    }

    @Override
    protected Query newFuzzyQuery(String text, int edits) {
      return found("", text, Kind.FUZZY);
    }
  }

  /** Marks the terms that the simple parser's query excludes or requires. */
  private final class Operators extends QueryVisitor {
    private final boolean isExcluded;
    private final Joint joint;

    Operators(boolean isExcluded, Joint joint) {
      this.isExcluded = isExcluded;
      this.joint = joint;
    }

    @Override
    public QueryVisitor getSubVisitor(BooleanClause.Occur occur, Query parent) {
      // A query asks for the visitor of its required clauses even if it has none.
      boolean requires =
          parent instanceof BooleanQuery group
              && group.clauses().stream().anyMatch(BooleanClause::isRequired);
      return new Operators(
          isExcluded || occur == BooleanClause.Occur.MUST_NOT, requires ? Joint.AND : joint);
    }

    @Override
    public void visitLeaf(Query leaf) {
      if (leaf instanceof From term) {
        change(term.first, term.first + 1, one -> isExcluded ? FILTER : one);
        join(term.first, joint);
      }
    }
  }
}
