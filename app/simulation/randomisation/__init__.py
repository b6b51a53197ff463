"""Domain randomisation for training: racks, totes, shelves and rooms, with varied objects and sensors."""
