package org.dssm.core.node;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Base64;
import java.util.HexFormat;
import java.util.Map;
import org.dssm.core.Json;
import org.dssm.core.model.Model;
import org.dssm.core.model.StoredVector;

/** Reads a bundle out of the hidden index that registry.py writes. Blocks. */
public record ModelIndex(Host host) {
  public static final String INDEX = ".dssm-models";
  private static final int FORMAT = 1;
  private static final int MAX_ALPHABET_BYTES = 4 << 20;
  private static final Duration TIMEOUT = Duration.ofSeconds(30);

  /** Refuses a model of more than {@code room} bytes before it allocates for it. */
  Model read(String id, long room) {
    Json entry = document(id);
    entry.get("format").integer(1, FORMAT);
    byte[] manifestText = entry.get("manifest").string().getBytes(StandardCharsets.UTF_8);
    Json manifest = parse("manifest", verified("manifest.json", manifestText, entry));
    long size = Model.bytesOf(manifest);
    if (size > room) {
      throw new IllegalStateException(
          "it needs "
              + size
              + " bytes, and "
              + room
              + " are left of the quarter of the heap that models may take");
    }
    Json alphabet = parse("alphabet", file(id, manifest, "alphabet.json", MAX_ALPHABET_BYTES));
    return new Model(manifest, alphabet, name -> file(id, manifest, name, Model.MAX_BYTES));
  }

  private byte[] file(String id, Json manifest, String name, int limit) {
    Json listed = manifest.get("files").get(name);
    byte[] content = new byte[listed.get("size").integer(0, limit)];
    for (int filled = 0; filled < content.length; ) {
      byte[] chunk =
          Base64.getDecoder().decode(document(id + ":" + name + ":" + filled).get("data").string());
      if (chunk.length == 0 || chunk.length > content.length - filled) {
        throw new IllegalStateException(name + " is damaged: its size is wrong");
      }
      System.arraycopy(chunk, 0, content, filled, chunk.length);
      filled += chunk.length;
    }
    return verified(name, content, listed);
  }

  private static byte[] verified(String name, byte[] content, Json listed) {
    if (!HexFormat.of()
        .formatHex(StoredVector.sha256(content))
        .equals(listed.get("sha256").string())) {
      throw new IllegalStateException(name + " is damaged: its hash is wrong");
    }
    return content;
  }

  private Json document(String id) {
    Map<String, Object> source = host.modelDocument(id, TIMEOUT);
    if (source == null) {
      throw new IllegalStateException("[" + id + "] is not in " + INDEX);
    }
    return new Json(id, source);
  }

  private Json parse(String name, byte[] json) {
    return new Json(name, host.parseJson(new String(json, StandardCharsets.UTF_8)));
  }
}
