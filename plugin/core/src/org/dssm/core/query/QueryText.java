package org.dssm.core.query;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.dssm.core.Skip;

/**
 * What the user typed, and the keys of the texts in the query that stand for it. The twin of
 * query/text.py.
 *
 * @param parts itself, and each of its words that has clauses of its own. It is empty if the query
 *     doesn't show them
 */
public record QueryText(String text, Set<String> parts, Set<String> synonyms) {
  private static final int EVERY_FIELD = 1000;

  /** A text that may be the user's, over all the clauses that seek it. */
  private record Candidate(Sought sought, Set<String> parts, int clauses) {
    Candidate plus(Candidate other) {
      return plus(other, sought.isPattern() ? other.sought.text() : sought.text());
    }

    Candidate plus(Candidate other, String text) {
      Sought more = other.sought;
      Sought merged =
          new Sought(
              text,
              union(sought.fields(), more.fields()),
              Math.max(sought.boost(), more.boost()),
              sought.required() || more.required(),
              sought.isPattern() && more.isPattern(),
              sought.isPhrase() || more.isPhrase());
      return new Candidate(merged, union(parts, other.parts), clauses + other.clauses);
    }

    List<String> words() {
      return List.of(sought.key().split(" "));
    }
  }

  /** Throws if the query has no query text, or there is no telling which it is. */
  public static QueryText find(Clause query, List<String> modelFields, TextPlace place)
      throws Skip.Signal, IOException {
    List<Sought> texts = withoutConstants(Sought.in(query), place);
    List<Candidate> candidates = candidates(texts, modelFields, place);
    Skip.NO_WORDS.when(candidates.stream().allMatch(candidate -> candidate.sought.isPattern()));
    if (candidates.size() > 1) {
      List<Candidate> joined = withWordsJoined(withTheRestJoined(candidates));
      candidates = joined.stream().filter(one -> !one.sought.isPattern()).toList();
    }
    Candidate chosen =
        candidates.size() == 1 ? candidates.get(0) : likeliest(candidates, modelFields, place);
    Set<String> synonyms = new HashSet<>();
    for (Candidate other : candidates) {
      if (isWeakened(other.sought, chosen.sought)
          && Sought.overlap(other.sought.fields(), chosen.sought.fields())) {
        synonyms.addAll(other.parts);
      }
    }
    return new QueryText(chosen.sought.text(), chosen.parts, synonyms);
  }

  /** Given {@code words} are the query text. The query still shows which of its clauses seek it. */
  public static QueryText of(Clause query, List<String> modelFields, TextPlace place, String words)
      throws Skip.Signal, IOException {
    if (words == null) {
      return find(query, modelFields, place);
    }
    try {
      QueryText found = find(query, modelFields, place);
      return new QueryText(words, found.parts, found.synonyms);
    } catch (Skip.Signal unclear) {
      return new QueryText(words, Set.of(), Set.of());
    }
  }

  /** Each constant is taken out once, since the user may have typed the same. */
  private static List<Sought> withoutConstants(List<Sought> texts, TextPlace place) {
    for (Sought constant : place.constants) {
      texts.stream()
          .filter(text -> text.text().equals(constant.text()) && text.hasPlaceOf(constant))
          .findFirst()
          .ifPresent(texts::remove);
    }
    return texts;
  }

  private static List<Candidate> candidates(
      List<Sought> texts, List<String> modelFields, TextPlace place) {
    Set<String> known = place.sought.fields();
    Set<String> usualFields = known.isEmpty() ? Set.of(modelFields.get(0)) : known;
    Map<String, Candidate> byKey = new LinkedHashMap<>();
    for (Sought text : texts) {
      boolean isStrayPattern = text.isPattern() && !Sought.overlap(text.fields(), usualFields);
      Candidate candidate = new Candidate(withoutWordsAround(text, place), Set.of(text.key()), 1);
      String key = candidate.sought.key();
      if (!key.isEmpty() && !text.isExactValue() && !isStrayPattern) {
        byKey.merge(key, candidate, Candidate::plus);
      }
    }
    return byKey.values().stream().filter(one -> !picksAValue(one.sought, place)).toList();
  }

  private static Sought withoutWordsAround(Sought sought, TextPlace place) {
    String text = sought.text();
    int end = text.length() - place.after.length();
    boolean hasThem = text.startsWith(place.before) && text.endsWith(place.after);
    return hasThem
        ? sought.withText(text.substring(Math.min(place.before.length(), end), end))
        : sought;
  }

  private static boolean picksAValue(Sought text, TextPlace place) {
    for (String field : text.fields()) {
      if (field.contains("*")
          || place.facets.stream().noneMatch(one -> Sought.covers(field, one))) {
        return false;
      }
    }
    return true;
  }

  /** An application may require the first word, and leave the rest optional. */
  private static List<Candidate> withTheRestJoined(List<Candidate> candidates) {
    for (Candidate first : candidates) {
      List<Candidate> rest = candidates.stream().filter(other -> continues(first, other)).toList();
      if (!rest.isEmpty()) {
        Candidate whole = first;
        for (Candidate other : rest) {
          whole = whole.plus(other, whole.sought.text() + " " + other.sought.text());
        }
        List<Candidate> joined = new ArrayList<>(List.of(whole));
        candidates.stream().filter(one -> one != first && !rest.contains(one)).forEach(joined::add);
        return joined;
      }
    }
    return candidates;
  }

  private static boolean continues(Candidate first, Candidate rest) {
    Sought word = first.sought;
    return word.required()
        && rest.sought.hasPlaceOf(word.weighed(word.boost(), false))
        && rest.sought.isPhrase() == word.isPhrase()
        && first.words().size() == 1
        && !rest.words().contains(word.key());
  }

  /** Single words that are sought alike are one text, which an application has split. */
  private static List<Candidate> withWordsJoined(List<Candidate> candidates) {
    List<Candidate> phrases = new ArrayList<>();
    List<List<Candidate>> groups = new ArrayList<>();
    for (Candidate candidate : candidates) {
      if (candidate.words().size() > 1) {
        phrases.add(candidate);
      } else {
        groups.stream()
            .filter(group -> areAlike(group.get(0).sought, candidate.sought))
            .findFirst()
            .ifPresentOrElse(
                group -> group.add(candidate),
                () -> groups.add(new ArrayList<>(List.of(candidate))));
      }
    }
    List<Candidate> joined = new ArrayList<>();
    for (List<Candidate> group : groups) {
      Candidate whole = group.get(0);
      for (Candidate word : group.subList(1, group.size())) {
        whole = whole.plus(word, whole.sought.text() + " " + word.sought.text());
      }
      joined.add(group.size() > 1 ? withItsPhrases(whole, phrases) : whole);
    }
    joined.addAll(phrases);
    return joined;
  }

  /** A query may seek split words together too. This takes those texts out of {@code phrases}. */
  private static Candidate withItsPhrases(Candidate words, List<Candidate> phrases) {
    Candidate whole = words;
    for (Candidate phrase : List.copyOf(phrases)) {
      boolean hasAllWords = phrase.words().containsAll(whole.words());
      if (hasAllWords || whole.words().containsAll(phrase.words())) {
        whole = hasAllWords ? phrase.plus(whole) : whole.plus(phrase);
        phrases.remove(phrase);
      }
    }
    return whole;
  }

  private static boolean areAlike(Sought one, Sought other) {
    long shared = one.fields().stream().filter(other.fields()::contains).count();
    return 2 * shared > union(one.fields(), other.fields()).size()
        && one.weighsAs(other)
        && one.isPhrase() == other.isPhrase();
  }

  /** The one in query.json's own place; or else one that beats each other. */
  private static Candidate likeliest(List<Candidate> all, List<String> modelFields, TextPlace place)
      throws Skip.Signal {
    List<Candidate> inPlace = preferring(all, text -> text.hasPlaceOf(place.sought));
    List<Candidate> candidates =
        preferring(inPlace, text -> Sought.overlap(text.fields(), place.sought.fields()));
    for (Candidate one : candidates) {
      Predicate<Candidate> isBeaten =
          other ->
              (hasAdvantage(one.sought, other.sought, modelFields) || one.clauses > other.clauses)
                  && !hasAdvantage(other.sought, one.sought, modelFields);
      if (candidates.stream().filter(other -> other != one).allMatch(isBeaten)) {
        return one;
      }
    }
    throw Skip.AMBIGUOUS_WORDS.signal;
  }

  private static List<Candidate> preferring(List<Candidate> all, Predicate<Sought> isLikely) {
    List<Candidate> likely = all.stream().filter(one -> isLikely.test(one.sought)).toList();
    return likely.isEmpty() ? all : likely;
  }

  private static boolean hasAdvantage(Sought one, Sought other, List<String> modelFields) {
    boolean isBroader = breadth(one) > breadth(other);
    boolean isNearerTheModel =
        Sought.overlap(one.fields(), modelFields.subList(0, 1))
            && !Sought.overlap(other.fields(), modelFields);
    boolean isMoreNeeded = one.required() && !other.required();
    return isBroader || isNearerTheModel || isMoreNeeded || isWeakened(other, one);
  }

  private static boolean isWeakened(Sought text, Sought beside) {
    return text.boost() < Math.min(beside.boost(), 1);
  }

  private static int breadth(Sought text) {
    boolean hasPattern = text.fields().stream().anyMatch(field -> field.contains("*"));
    return hasPattern ? EVERY_FIELD : text.fields().size();
  }

  private static Set<String> union(Set<String> some, Set<String> others) {
    if (some.containsAll(others)) {
      return some;
    }
    Set<String> both = new HashSet<>(some);
    both.addAll(others);
    return both;
  }
}
