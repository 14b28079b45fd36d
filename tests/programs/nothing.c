/* Linked in ways that no preloaded library can enter. */
int main(void) {
  return 0;
}
