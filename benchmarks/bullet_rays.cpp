// Bullet's rays in a loop, behind a C interface that bullet_rays.py loads.
#include <BulletCollision/CollisionShapes/btHeightfieldTerrainShape.h>
#include <btBulletCollisionCommon.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <memory>
#include <type_traits>
#include <vector>

static_assert(std::is_same<btScalar, double>::value, "the baseline is Bullet's float64 build");

namespace {

enum Kind { SPHERE, BOX, CAPSULE, CYLINDER, CONE, HULL };

btVector3 point(const double* xyz) { return {xyz[0], xyz[1], xyz[2]}; }

btTransform placing(const double* pose) { return btTransform({pose[3], pose[4], pose[5], pose[6]}, point(pose)); }

// Only what rays can hit. The scanning bodies are left out, which costs less than any filter.
struct Landscape {
    std::vector<double> heights;
    btTriangleMesh triangles;
    std::vector<std::unique_ptr<btCollisionShape>> shapes;
    std::deque<btCollisionObject> objects;
    btDefaultCollisionConfiguration configuration;
    btCollisionDispatcher dispatcher{&configuration};
    btDbvtBroadphase broadphase;
    btCollisionWorld world{&dispatcher, &broadphase, &configuration};

    void add(btCollisionShape* shape, const btTransform& pose) {
        shapes.emplace_back(shape);
        btCollisionObject& object = objects.emplace_back();
        object.setCollisionShape(shape);
        object.setWorldTransform(pose);
        world.addCollisionObject(&object, btBroadphaseProxy::StaticFilter, btBroadphaseProxy::DefaultFilter);
        broadphase.optimize();
    }
};

btConvexShape* convex(int kind, const double* sizes, int corners, const double* vertices) {
    const double radius = sizes[0], length = sizes[2];
    switch (kind) {
        case SPHERE: return new btSphereShape(radius);
        case BOX: return new btBoxShape(point(sizes) / 2);
        case CAPSULE: {  // a rounded segment, because rays often pass through a btCapsuleShape
            const double ends[] = {0, 0, -length / 2, 0, 0, length / 2};
            return new btConvexHullShape(ends, 2, 3 * sizeof(double));
        }
        case CYLINDER: return new btCylinderShapeZ({radius, radius, length / 2});
        case CONE: return new btConeShapeZ(radius, length);
        default: return new btConvexHullShape(vertices, corners, 3 * sizeof(double));
    }
}

}  // namespace

extern "C" {

// A square grid, with y changing fastest. With a `chunk` of 0 it is a mesh with a tree, and else a heightfield.
Landscape* create_landscape(int side, const double* heights, double spacing, int chunk) {
    Landscape* land = new Landscape;
    land->heights.assign(heights, heights + side * side);
    btTransform pose = btTransform::getIdentity();
    if (chunk) {
        const auto [low, high] = std::minmax_element(heights, heights + side * side);
        auto* field = new btHeightfieldTerrainShape(side, side, land->heights.data(), *low, *high, 1, true);
        field->setLocalScaling({spacing, 1, spacing});
        pose.setBasis({0, 0, 1, 1, 0, 0, 0, 1, 0});  // its own up is Y, the axis that its accelerator is made for
        field->buildAccelerator(chunk);
        pose.setOrigin(btVector3((side - 1) * spacing, (side - 1) * spacing, *low + *high) / 2);
        land->add(field, pose);
        return land;
    }
    auto node = [&](int i, int j) { return btVector3(i * spacing, j * spacing, heights[i * side + j]); };
    for (int j = 0; j + 1 < side; ++j)
        for (int i = 0; i + 1 < side; ++i) {
            land->triangles.addTriangle(node(i, j), node(i + 1, j), node(i + 1, j + 1));
            land->triangles.addTriangle(node(i, j), node(i + 1, j + 1), node(i, j + 1));
        }
    land->add(new btBvhTriangleMeshShape(&land->triangles, true), pose);
    return land;
}

void add_shape(Landscape* land, int kind, const double* sizes, int corners, const double* vertices, double* pose) {
    btConvexShape* shape = convex(kind, sizes, corners, vertices);
    shape->setMargin(kind == SPHERE || kind == CAPSULE ? sizes[0] : 0);
    if (kind == HULL || kind == CAPSULE) static_cast<btConvexHullShape*>(shape)->recalcLocalAabb();
    btTransform placed = placing(pose);
    if (kind == CONE) placed.setOrigin(placed({0, 0, sizes[2] / 4}));  // Bullet's origin is half way up
    land->add(shape, placed);
}

void scan(const Landscape* land, int count, const double* poses, int rays, const double* directions, double range,
          double* distances) {
    for (int body = 0; body < count; ++body) {
        const btTransform pose = placing(poses + 7 * body);
        for (int ray = 0; ray < rays; ++ray) {
            const btVector3 end = pose(point(directions + 3 * ray) * range);
            btCollisionWorld::ClosestRayResultCallback hit(pose.getOrigin(), end);
            land->world.rayTest(pose.getOrigin(), end, hit);
            *distances++ = hit.hasHit() ? hit.m_closestHitFraction * range : std::numeric_limits<double>::infinity();
        }
    }
}

void destroy_landscape(Landscape* land) { delete land; }
}
