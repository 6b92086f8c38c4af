package org.dssm.model;

import java.util.List;
import java.util.Set;

/** A loaded bundle. Immutable, and so safe for any thread. */
public final class Model {
  /** The newest format of bundle that this plugin reads. */
  public static final int FORMAT = 1;

  public static final int MAX_BYTES = 256 << 20;

  private final List<String> fields;
  private final String vectorField;
  private final float weight;
  private final float neutral;
  private final long bytes;
  private final WordHashing hashing;
  private final Tower queryTower;
  private final Tower documentTower;

  public Model(Json manifest, Json alphabet, byte[] weights) {
    manifest.get("format").integer(1, FORMAT);
    Json architecture = manifest.get("architecture");
    architecture.require(Set.of("bag", "dssm").contains(architecture.string()), "bag or dssm");
    fields = manifest.get("fields").strings();
    vectorField = manifest.get("vector_field").string();
    manifest.get("vector_field").require(vectorField.matches("dssm\\.[0-9a-f]{12}"), "dssm.<hash>");
    weight = manifest.get("weight").number(0, Mix.MAX_WEIGHT);
    neutral = manifest.get("neutral").number(-1, 1);
    bytes = weights.length;
    int rows = manifest.get("featuriser").get("rows").integer(1, MAX_BYTES);
    int dimensions = manifest.get("dimensions").integer(1, MAX_BYTES);
    hashing =
        new WordHashing(
            new Alphabet(alphabet), rows, manifest.get("featuriser").get("words").bool());
    queryTower = new Tower(manifest.get("towers").get("query"), weights, rows, 1, dimensions);
    documentTower =
        new Tower(manifest.get("towers").get("document"), weights, rows, fields.size(), dimensions);
  }

  /** Null if the words have no features. */
  public float[] encodeQuery(String words) {
    return queryTower.encode(List.of(features(words)));
  }

  /** From the text of each of {@link #fields}. Null if none has features. */
  public float[] encodeDocument(List<String> texts) {
    return documentTower.encode(texts.stream().map(this::features).toList());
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
