package org.dssm.core.model;

import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import org.dssm.core.Json;
import org.dssm.core.clicks.ClickPart;
import org.dssm.core.clicks.ClickTable;
import org.dssm.core.clicks.Clicks;
import org.dssm.core.clicks.Format3Clicks;
import org.dssm.core.clicks.Hashes;

/** A loaded bundle. Immutable, and so safe for any thread. */
public final class Model {
  /** The newest format of bundle that this plugin reads. */
  public static final int FORMAT = 4;

  public static final int MAX_BYTES = 256 << 20;

  /** How many of each shard's hits are reranked, unless training found that fewer will do. */
  public static final int DEFAULT_WINDOW = 100;

  /** How much of a text is read. */
  public static final int MAX_CHARACTERS = 10_000;

  private static final String WEIGHTS = "weights.bin";
  private static final String CLICKS = "clicks.bin";
  private static final String WORDS = "words.bin";
  private static final String RARITY = "rarity.bin";
  private static final List<String> ARCHITECTURES = List.of("bag", "dssm", "cdssm", "lstm");

  private final List<String> fields;
  private final String vectorField;
  private final float weight;
  private final int window;
  private final long bytes;
  private final int dimensions;
  private final int vectorFormat;
  private final ScoringRule rule;
  private final Expansion expansion;
  private final Spread spread;
  private final Clicks ownClicks;
  private final Vocabulary vocabulary;
  private final Rarity rarity;
  private final WordHashing hashing;
  private final Tower queryTower;
  private final Tower documentTower;

  /** {@code files} gives the content of each file that the manifest lists. */
  public Model(Json manifest, Json alphabet, Function<String, byte[]> files) {
    manifest.get("format").integer(1, FORMAT);
    Json architecture = manifest.get("architecture");
    architecture.require(ARCHITECTURES.contains(architecture.string()), "one of " + ARCHITECTURES);
    fields = manifest.get("fields").strings();
    vectorField = manifest.get("vector_field").string();
    manifest.get("vector_field").require(vectorField.matches("dssm\\.[0-9a-f]{12}"), "dssm.<hash>");
    weight = manifest.get("weight").number(0, Curve.MAX_WEIGHT);
    Json trainedWindow = manifest.get("window");
    window = trainedWindow.isNull() ? DEFAULT_WINDOW : trainedWindow.integer(1, DEFAULT_WINDOW);
    Json namedFormat = manifest.get("vector_format");
    vectorFormat = namedFormat.isNull() ? 1 : namedFormat.integer(1, 3);
    rule = ScoringRule.parse(manifest.get("rule"), manifest.get("neutral").number(-1, 1));
    expansion = Expansion.parse(manifest.get("expansion"));
    spread = Spread.of(manifest);
    List<String> listed = manifest.get("files").keys();
    ownClicks = ownClicks(manifest, listed.contains(CLICKS) ? files.apply(CLICKS) : new byte[0]);
    vocabulary = new Vocabulary(listed.contains(WORDS) ? files.apply(WORDS) : new byte[0]);
    rarity = new Rarity(listed.contains(RARITY) ? files.apply(RARITY) : new byte[0]);
    bytes = bytesOf(manifest);
    dimensions = manifest.get("dimensions").integer(1, MAX_BYTES);
    hashing = WordHashing.of(manifest.get("featuriser"), new Alphabet(alphabet));
    Json towers = manifest.get("towers");
    Weights stored = new Weights(files.apply(WEIGHTS));
    queryTower = new Tower(towers.get("query"), stored, hashing, 1, dimensions);
    documentTower = new Tower(towers.get("document"), stored, hashing, fields.size(), dimensions);
  }

  private static Clicks ownClicks(Json manifest, byte[] content) {
    if (content.length == 0) {
      return ClickTable.EMPTY;
    }
    Json format = manifest.get("clicks_format");
    if (format.isNull() || format.integer(1, 2) == 1) {
      return new Format3Clicks(content);
    }
    return ClickTable.of(new ClickPart(content), manifest.get("id_field").stringOrNull());
  }

  /** How much memory the model with this manifest takes. */
  public static long bytesOf(Json manifest) {
    long bytes = 0;
    for (String name : List.of(WEIGHTS, CLICKS, WORDS, RARITY)) {
      Json listed = manifest.get("files").get(name);
      bytes += listed.isNull() ? 0 : listed.get("size").integer(0, MAX_BYTES);
    }
    return bytes;
  }

  /** The unit vector of a query text, or null if that has no features. */
  public float[] encodeQuery(String text) {
    return queryTower.encode(List.of(fold(text)));
  }

  /** All that scoring needs of a query text, or null if that has no features. */
  public EncodedQuery encodeSearch(String text, Clicks clicks, String context) {
    String folded = fold(text);
    float[] vector = queryTower.encode(List.of(folded));
    if (vector == null) {
      return null;
    }
    List<String> words = wordsOf(folded);
    int[] probes = Signature.queryProbes(folded);
    long hash = Hashes.ofQuery(text, MAX_CHARACTERS, words);
    List<Clicks.Clicked> clicked = clicks.clicked(hash, context);
    float minCosine =
        vocabulary.isFamiliar(words) ? expansion.familiarCosine() : expansion.minCosine();
    return new EncodedQuery(
        vector,
        probes,
        rarity.weights(probes),
        Title.Keys.of(words),
        clicked,
        EncodedQuery.borrows(text, clicked) ? clicks.borrowed(hash, probes, context) : List.of(),
        isLeftToBm25(text, clicked) ? Float.POSITIVE_INFINITY : minCosine,
        expansion.baseScore(words.size()));
  }

  /** What turns the merits of a query's hits into their text scores. */
  public Curve curve(String text, EncodedQuery query, float weight) {
    if (isLeftToBm25(text, query.clicked())) {
      return Curve.BM25;
    }
    float mostClicks = query.clicked().isEmpty() ? 0 : query.clicked().get(0).signal();
    return spread.curve(
        weight, rule.coefficient(Signal.CLICKS) * mostClicks, wordsOf(fold(text)).size());
  }

  /** The model knows nothing of a code that nobody has clicked for. */
  private boolean isLeftToBm25(String text, List<Clicks.Clicked> clicked) {
    return rule.coefficient(Signal.EXACT) > 0 && clicked.isEmpty() && EncodedQuery.isCode(text);
  }

  static List<String> wordsOf(String folded) {
    return Arrays.stream(folded.split(" ")).filter(word -> !word.isEmpty()).toList();
  }

  /** The unit vector of the text of each of {@link #fields}, or null if none has features. */
  public float[] encodeDocument(List<String> texts) {
    return documentTower.encode(foldEach(texts));
  }

  /** A document's vector in the form that an index holds. See {@link StoredVector}. */
  public byte[] storedVector(List<String> texts) {
    List<String> folded = foldEach(texts);
    byte[] packed = StoredVector.pack(documentTower.encode(folded), texts);
    return vectorFormat == 1 ? packed : StoredVector.extended(packed, folded, vectorFormat);
  }

  /** The clicks that it was trained with, if it keeps them. */
  public Clicks ownClicks() {
    return ownClicks;
  }

  private String fold(String text) {
    return hashing.alphabet().fold(text, MAX_CHARACTERS);
  }

  private List<String> foldEach(List<String> texts) {
    return texts.stream().map(this::fold).toList();
  }

  public ScoringRule rule() {
    return rule;
  }

  public int[] features(String text) {
    return hashing.rows(fold(text));
  }

  public List<String> fields() {
    return fields;
  }

  public String vectorField() {
    return vectorField;
  }

  public int dimensions() {
    return dimensions;
  }

  public float weight() {
    return weight;
  }

  public int window() {
    return window;
  }

  public long bytes() {
    return bytes;
  }
}
