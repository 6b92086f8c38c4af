package org.dssm.core;

/** The node's log. */
public interface Log {
  void info(String message);

  /** The {@code cause} may be null. */
  void warn(String message, Exception cause);
}
