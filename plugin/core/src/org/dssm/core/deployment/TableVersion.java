package org.dssm.core.deployment;

import java.util.List;
import org.dssm.core.Json;
import org.dssm.core.clicks.ClickPart;
import org.dssm.core.model.Model;

/**
 * Describes one version of a deployment's click table. The twin of deployment/table_version.py.
 *
 * @param parts the base, and then each delta
 */
public record TableVersion(
    String id,
    String idField,
    String contextField,
    boolean isShared,
    double[] priors,
    List<Part> parts) {
  /** {@code scales} has, for each speed, the share of its clicks that has not faded. */
  public record Part(String id, int size, String sha256, double[] scales) {}

  static TableVersion parse(Json version) {
    Json keying = version.get("keying");
    return new TableVersion(
        version.get("id").string(),
        keying.get("id_field").stringOrNull(),
        keying.get("context_field").stringOrNull(),
        keying.get("is_shared").bool(),
        numbers(version.get("speeds").get("priors"), ClickPart.SPEEDS - 1),
        version.get("parts").items().stream().map(TableVersion::part).toList());
  }

  private static Part part(Json part) {
    return new Part(
        part.get("id").string(),
        part.get("size").integer(0, Model.MAX_BYTES),
        part.get("sha256").string(),
        numbers(part.get("scales"), ClickPart.SPEEDS));
  }

  private static double[] numbers(Json list, int count) {
    list.require(list.items().size() == count, count + " numbers");
    return list.items().stream().mapToDouble(Json::finite).toArray();
  }

  /** Every search hashes its options, and the id is a hash of all the rest. */
  @Override
  public int hashCode() {
    return id.hashCode();
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof TableVersion that && id.equals(that.id);
  }
}
