package org.dssm.model;

import java.util.List;

/** A loaded bundle. Immutable, and so safe for any thread. */
public final class Model {
  /** The newest format of bundle that this plugin reads. */
  public static final int FORMAT = 2;

  public static final int MAX_BYTES = 256 << 20;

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
    weight = manifest.get("weight").number(0, Mix.MAX_WEIGHT);
    neutral = manifest.get("neutral").number(-1, 1);
    bytes = weights.length;
    dimensions = manifest.get("dimensions").integer(1, MAX_BYTES);
    hashing = WordHashing.of(manifest.get("featuriser"), new Alphabet(alphabet));
    Json towers = manifest.get("towers");
    Weights stored = new Weights(weights);
    queryTower = new Tower(towers.get("query"), stored, hashing, 1, dimensions);
    documentTower = new Tower(towers.get("document"), stored, hashing, fields.size(), dimensions);
  }

  /** Null if the words have no features. */
  public float[] encodeQuery(String words) {
    return queryTower.encode(List.of(words));
  }

  /** From the text of each of {@link #fields}. Null if none has features. */
  public float[] encodeDocument(List<String> texts) {
    return documentTower.encode(texts);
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
