package org.dssm.core.node;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Base64;
import java.util.HexFormat;
import java.util.Map;
import java.util.function.LongConsumer;
import org.dssm.core.Json;
import org.dssm.core.clicks.ClickPart;
import org.dssm.core.clicks.Hashes;
import org.dssm.core.deployment.TableVersion;
import org.dssm.core.model.Model;

/** Reads bundles and clicks out of the hidden index that registry.py writes. Blocks. */
public record ModelIndex(Host host) {
  public static final String INDEX = ".dssm-models";
  private static final int FORMAT = 1;
  private static final int MAX_ALPHABET_BYTES = 4 << 20;
  private static final Duration TIMEOUT = Duration.ofSeconds(30);

  /** Calls {@code makeRoom} with the model's size, before it allocates for it. */
  Model read(String id, LongConsumer makeRoom) {
    Json entry = document(id);
    entry.get("format").integer(1, FORMAT);
    byte[] manifestText = entry.get("manifest").string().getBytes(StandardCharsets.UTF_8);
    Json manifest =
        parse("manifest", verified("manifest.json", manifestText, entry.get("sha256").string()));
    makeRoom.accept(Model.bytesOf(manifest));
    Json alphabet = parse("alphabet", file(id, manifest, "alphabet.json", MAX_ALPHABET_BYTES));
    return new Model(manifest, alphabet, name -> file(id, manifest, name, Model.MAX_BYTES));
  }

  ClickPart read(TableVersion.Part part) {
    return new ClickPart(file(part.id(), "clicks.bin", part.size(), part.sha256()));
  }

  private byte[] file(String id, Json manifest, String name, int limit) {
    Json listed = manifest.get("files").get(name);
    return file(id, name, listed.get("size").integer(0, limit), listed.get("sha256").string());
  }

  private byte[] file(String id, String name, int size, String sha256) {
    byte[] content = new byte[size];
    for (int filled = 0; filled < content.length; ) {
      byte[] chunk =
          Base64.getDecoder().decode(document(id + ":" + name + ":" + filled).get("data").string());
      if (chunk.length == 0 || chunk.length > content.length - filled) {
        throw new IllegalStateException(name + " is damaged: its size is wrong");
      }
      System.arraycopy(chunk, 0, content, filled, chunk.length);
      filled += chunk.length;
    }
    return verified(name, content, sha256);
  }

  private static byte[] verified(String name, byte[] content, String sha256) {
    if (!HexFormat.of().formatHex(Hashes.sha256(content)).equals(sha256)) {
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
