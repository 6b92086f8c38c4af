package org.dssm.core.model;

import java.util.List;
import org.dssm.core.Json;

/** A loaded bundle. Immutable, and so safe for any thread. */
public final class Model {
  /** The newest format of bundle that this plugin reads. */
  public static final int FORMAT = 2;

  public static final int MAX_BYTES = 256 << 20;

  /** How much of a text is read. */
  public static final int MAX_CHARACTERS = 10_000;

  private static final List<String> ARCHITECTURES = List.of("bag", "dssm", "cdssm", "lstm");

  private final List<String> fields;
  private final String vectorField;
  private final float weight;
  private final float neutral;
  private final long bytes;
  private final int dimensions;
  private final WordHashing hashing;
  private final Tower queryTower;
  private final Tower documentTower;

  public Model(Json manifest, Json alphabet, byte[] weights) {
    manifest.get("format").integer(1, FORMAT);
    Json architecture = manifest.get("architecture");
    architecture.require(ARCHITECTURES.contains(architecture.string()), "one of " + ARCHITECTURES);
    fields = manifest.get("fields").strings();
    vectorField = manifest.get("vector_field").string();
    manifest.get("vector_field").require(vectorField.matches("dssm\\.[0-9a-f]{12}"), "dssm.<hash>");
    weight = manifest.get("weight").number(0, ScoringRule.MAX_WEIGHT);
    neutral = manifest.get("neutral").number(-1, 1);
    bytes = weights.length;
    dimensions = manifest.get("dimensions").integer(1, MAX_BYTES);
    hashing = WordHashing.of(manifest.get("featuriser"), new Alphabet(alphabet));
    Json towers = manifest.get("towers");
    Weights stored = new Weights(weights);
    queryTower = new Tower(towers.get("query"), stored, hashing, 1, dimensions);
    documentTower = new Tower(towers.get("document"), stored, hashing, fields.size(), dimensions);
  }

  /** The unit vector of a query text, or null if that has no features. */
  public float[] encodeQuery(String text) {
    return queryTower.encode(List.of(text));
  }

  /** The unit vector of the text of each of {@link #fields}, or null if none has features. */
  public float[] encodeDocument(List<String> texts) {
    return documentTower.encode(texts);
  }

  /** A document's vector in the form that an index holds. See {@link StoredVector}. */
  public byte[] storedVector(List<String> texts) {
    return StoredVector.pack(encodeDocument(texts), texts);
  }

  public int[] features(String text) {
    return hashing.rows(text);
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

  public float neutral() {
    return neutral;
  }

  public long bytes() {
    return bytes;
  }
}
